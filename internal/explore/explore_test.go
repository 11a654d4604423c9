package explore

import (
	"crypto/rand"
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

var (
	faults   = flag.Int("explore.faults", -1, "the most faults in one run; without it, a small bound is used")
	switches = flag.Int("explore.switches", 1, "with -explore.faults, the most switches between the writers in one run")
	only     = flag.String("explore.only", "", "a regular expression for the scenarios to run")
)

// sameBytes makes salts, and so the names of versions, the same each time that a run is replayed.
// Only the names of rotations differ, since an annotation has to tell them apart.
type sameBytes struct{}

const rotationNameSize = 4

var (
	draws atomic.Uint32
	// saltsDiffer is set for the scenarios with a source. They have no versions, and a copy that is
	// made anew during its recreation is told by its salt.
	saltsDiffer bool
)

func (sameBytes) Read(p []byte) (int, error) {
	clear(p)
	if len(p) == rotationNameSize || saltsDiffer {
		binary.BigEndian.PutUint32(p, draws.Add(1))
	}
	return len(p), nil
}

func TestMain(m *testing.M) {
	rand.Reader = sameBytes{}
	debug.SetGCPercent(800) // The heap is a few MiB, and short-lived.
	m.Run()
}

// A tally keeps the shortest run for each violation.
type tally struct {
	mu       sync.Mutex
	runs     int
	shortest map[violation]example
}

type example struct {
	scenario string
	steps    []step
}

func (t *tally) add(sc scenario, w *world) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runs++
	for _, v := range w.violations {
		if old, ok := t.shortest[v]; !ok || len(w.steps) < len(old.steps) {
			t.shortest[v] = example{sc.name, w.steps}
		}
	}
}

func searchAll(t *testing.T, all []scenario, b bound, found *tally) {
	work := make(chan scenario)
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for sc := range work {
				// Requests to a second cluster have timeouts. The clock of a bubble stands still while
				// any goroutine can run, so none expires while its actor waits for a turn.
				synctest.Test(t, func(*testing.T) { search(sc, b, func(w *world) { found.add(sc, w) }) })
			}
		})
	}
	for _, sc := range all {
		work <- sc
	}
	close(work)
	workers.Wait()
}

// A pass searches some scenarios to one bound.
type pass struct {
	bound
	takes func(scenario) bool
}

// passes returns what to search. By default, a sample of the scenarios runs with a fault or a
// switch at every step, and the others run in both orders unless they are slow.
func passes() []pass {
	sampled := func(sc scenario) bool { return sc.sampled }
	switch {
	case *faults >= 0:
		return []pass{{bound{*faults, *switches}, func(scenario) bool { return true }}}
	case testing.Short():
		return []pass{{bound{}, sampled}}
	}
	return []pass{{bound{}, func(sc scenario) bool { return !sc.sampled && !sc.slow }}, {bound{switches: 1}, sampled}, {bound{faults: 1}, sampled}}
}

func TestEveryInterleavingKeepsTheGuarantees(t *testing.T) {
	chosen := regexp.MustCompile(*only)
	var runs int
	for _, p := range passes() {
		b := p.bound
		found, count := tally{shortest: map[violation]example{}}, 0
		for _, all := range [][]scenario{pairScenarios(), sourceScenarios()} {
			saltsDiffer = all[0].first.hasSource()
			all = slices.DeleteFunc(all, func(sc scenario) bool { return !p.takes(sc) || !chosen.MatchString(sc.name) })
			searchAll(t, all, b, &found)
			count += len(all)
		}
		t.Logf("%d interleavings of %d scenarios, with at most %d faults and %d switches in each", found.runs, count, b.faults, b.switches)
		runs += found.runs
		for v, e := range found.shortest {
			var steps strings.Builder
			for i, s := range e.steps {
				fmt.Fprintf(&steps, "\n%3d. %s", i+1, s)
			}
			t.Errorf("%s: %s\nin %s%s", v.guarantee, v.what, e.scenario, &steps)
		}
	}
	if runs == 0 {
		t.Errorf("no scenario matches %q", *only)
	}
}

func TestEachDocumentedGuaranteeIsChecked(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/guarantees.md")
	must(err)
	var documented []guarantee
	for line := range strings.Lines(string(page)) {
		if heading, ok := strings.CutPrefix(line, "### "); ok {
			documented = append(documented, guarantee(strings.TrimSpace(heading)))
		}
	}
	if fmt.Sprint(documented) != fmt.Sprint(guarantees) {
		t.Errorf("the docs have %q, and the explorer checks %q", documented, guarantees)
	}
}
