// Command bench reads the output of the project's benchmarks, and prints the
// table of docs/performance.md. The benchmarks beside outside peers are this
// module's tests, so that no peer enters a user's go.mod. Run make bench.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"
)

func main() {
	log.SetFlags(0)
	f, err := readFigures(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	t := &table{figures: f}
	t.ensure()
	t.content()
	t.scale()
	if len(f.missing) > 0 {
		log.Fatalf("the run has no figure for: %s", strings.Join(f.missing, ", "))
	}
	fmt.Print("| Work | Beside | Measured | Target |\n|---|---|---|---|\n", t.rows.String())
}

type table struct {
	*figures
	rows strings.Builder
}

func (t *table) row(work, beside, target, format string, args ...any) {
	fmt.Fprintf(&t.rows, "| %s | %s | %s | %s |\n", work, beside, fmt.Sprintf(format, args...), target)
}

func verdict(target string, met bool) string {
	if met {
		return target + ": met"
	}
	return target + ": **missed**"
}

func (t *table) ensure() {
	for _, size := range []struct {
		name, work, goal string
		target           float64
	}{{"Resync/3000/", "3,000", "2 times", 2}, {"Resync/30000/", "30,000", "no slower", 1}} {
		ours := size.name + "Ensure"
		ratio := t.times(size.name+"CreateOrUpdate", ours)
		t.row("`Ensure` on a resync of "+size.work+" Secrets of 3 small keys", "cached `CreateOrUpdate`",
			verdict(size.goal+", 0 requests", ratio >= size.target && t.requests(ours) == 0),
			"%.1f times as fast, %g requests", ratio, t.requests(ours))
	}
	for _, shape := range []struct {
		name, work string
		target     float64
	}{{"Idle/3x16/", "3 small keys", 2}, {"Idle/20x1024/", "20 keys of 1 KiB", 30}} {
		ours := shape.name + "Ensure"
		ratio := t.times(shape.name+"CreateOrUpdate", ours)
		t.row("`Ensure` with nothing to do, "+shape.work, "cached `CreateOrUpdate`",
			verdict(fmt.Sprintf("%g times, 0 requests", shape.target), ratio >= shape.target && t.requests(ours) == 0),
			"%.1f times as fast, %g requests", ratio, t.requests(ours))
		for _, peer := range [][2]string{{"CreateOrPatch", "cached `CreateOrPatch`"}, {"Apply", "server-side apply"}, {"Flux", "Flux's `ssa`"}} {
			t.row("", peer[1], "", "%.1f times as fast; the peer's requests: %.0f", t.times(shape.name+peer[0], ours), t.requests(shape.name+peer[0]))
		}
	}
	const ours = "IdleDeployment/EnsureObject"
	ratio := t.times("IdleDeployment/CreateOrUpdate", ours)
	t.row("`EnsureObject` with nothing to do, a Deployment", "cached `CreateOrUpdate`", verdict("no slower, 0 requests", ratio >= 1 && t.requests(ours) == 0),
		"%.1f times as fast, %g requests", ratio, t.requests(ours))
	for _, op := range []string{"create", "change"} {
		reads, writes := t.median("Write/"+op, "reads/op"), t.median("Write/"+op, "writes/op")
		t.row("`Ensure` that "+op+"s", "requests counted", verdict("1 write, at most 2 reads", writes == 1 && reads <= 2), "writes: %g, reads: %g", writes, reads)
	}
}

func (t *table) content() {
	for _, shape := range []struct {
		name, work string
		target     float64
	}{{"3x32", "3 × 32 B", 2.5}, {"20x1024", "20 × 1 KiB", 1.25}, {"1x1048576", "1 MiB", 1.05}, {"1000x32", "1,000 × 32 B", 9}} {
		name := "Digest/" + shape.name + "/"
		ratio := t.times(name+"Of", name+"SHA256")
		t.row("`digest.Of`, "+shape.work, "raw SHA-256", verdict(fmt.Sprintf("at most %g times", shape.target), ratio <= shape.target),
			"%.2f times the time; allocations: %g", ratio, t.median(name+"Of", "allocs/op"))
		t.row("", "kustomize's hasher", "", "%.0f times as fast", t.times(name+"Kustomize", name+"Of"))
	}
	ratio := t.times("Python/Template", "Python/Render")
	t.row("`render.Python`, 50 settings", "text/template with `%q`", verdict("3 times", ratio >= 3), "%.1f times as fast", ratio)
}

func (t *table) scale() {
	const secrets, mib = 5000, 1 << 20
	heap := func(name string) float64 { return t.median("FirstList/"+name, "B/Secret") }
	peak := func(name string) float64 { return t.median("FirstList/"+name, "peak-MiB") }
	t.row("Watcher's heap, 5,000 foreign 16 KiB Secrets with last-applied", "full and metadata informers", verdict("at most 1 KiB a Secret", heap("watcher") <= 1024),
		"%.0f B a Secret: %.1f MiB, beside %.0f and %.0f MiB", heap("watcher"), heap("watcher")*secrets/mib, heap("typed")*secrets/mib, heap("metadata")*secrets/mib)
	t.row("Its peak during the first list", "the same", "", "%.1f MiB streamed and %.1f MiB in pages, beside %.0f and %.0f MiB",
		peak("watcher"), peak("watcher-paged"), peak("typed"), peak("metadata"))

	growth := t.times("Mapping/index/10000", "Mapping/index/100")
	t.row("An event's mapping to 10,000 referrers", "100 referrers", verdict("flat: under 1.5 times", growth < 1.5),
		"%.2f times the time; a scan takes %.0f times", growth, t.times("Mapping/scan/10000", "Mapping/scan/100"))

	growth = t.times("Sweep/10000", "Sweep/1000")
	t.row("A sweep of 10,000 Secrets: 1,000 owners, 100 orphans", "a tenth of each", verdict("linear: under 12 times, 1,100 reads", growth < 12 && t.median("Sweep/10000", "reads/op") == 1100),
		"%.1f times the time; %g and %g owner reads; peak heap %.1f and %.1f MiB", growth,
		t.median("Sweep/10000", "reads/op"), t.median("Sweep/1000", "reads/op"), t.median("Sweep/10000", "peak-MiB"), t.median("Sweep/1000", "peak-MiB"))
}
