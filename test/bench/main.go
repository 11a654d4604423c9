// Command bench reads the output of the project's benchmarks, and prints the
// table in docs/reference/measurements.md. Run it with "make bench".
//
// The benchmarks that compare secretkit with other libraries are tests of this
// separate module, so that those libraries stay out of a user's go.mod.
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
	t.copies()
	t.credentials()
	t.content()
	t.scale()
	if len(f.missing) > 0 {
		log.Fatalf("the run has no figure for: %s", strings.Join(f.missing, ", "))
	}
	fmt.Print("| Operation | Compared with | Result |\n|---|---|---|\n", t.rows.String())
}

type table struct {
	*figures
	rows strings.Builder
}

func (t *table) row(operation, comparedWith, format string, args ...any) {
	fmt.Fprintf(&t.rows, "| %s | %s | %s |\n", operation, comparedWith, fmt.Sprintf(format, args...))
}

// A variant is part of a benchmark's name, and the text that the table shows for it.
type variant struct{ name, text string }

// compare adds a row that compares the benchmark named ours with the one named createOrUpdate.
func (t *table) compare(operation, ours, createOrUpdate string) {
	t.row(operation, "cached `CreateOrUpdate`", "%.1f times as fast, %g requests", t.times(createOrUpdate, ours), t.requests(ours))
}

func (t *table) ensure() {
	for _, size := range []variant{{"Resync/3000/", "3,000"}, {"Resync/30000/", "30,000"}} {
		t.compare("`Ensure` on a resync of "+size.text+" Secrets of 3 small keys", size.name+"Ensure", size.name+"CreateOrUpdate")
	}
	for _, shape := range []variant{{"Idle/3x16/", "3 small keys"}, {"Idle/20x1024/", "20 keys of 1 KiB"}} {
		ours := shape.name + "Ensure"
		t.compare("`Ensure` with nothing to do, "+shape.text, ours, shape.name+"CreateOrUpdate")
		for _, peer := range []variant{{"CreateOrPatch", "cached `CreateOrPatch`"}, {"Apply", "server-side apply"}, {"Flux", "Flux's `ssa`"}} {
			theirs := shape.name + peer.name
			t.row("", peer.text, "%.1f times as fast; its requests: %.0f", t.times(theirs, ours), t.requests(theirs))
		}
	}
	t.compare("`EnsureObject` with nothing to do, a Deployment", "IdleDeployment/EnsureObject", "IdleDeployment/CreateOrUpdate")
	for _, op := range []string{"create", "change"} {
		t.row("`Ensure` that "+op+"s a Secret", "", "writes: %g, reads: %g", t.median("Write/"+op, "writes/op"), t.median("Write/"+op, "reads/op"))
	}
}

func (t *table) copies() {
	var tenth float64
	for _, size := range []variant{{"Copies/100/", "100"}, {"Copies/1000/", "1,000"}, {"Copies/10000/", "10,000"}} {
		ours, theirs := t.median(size.name+"library", "cpu-ns/op"), t.median(size.name+"loop", "cpu-ns/op")
		t.row("`EnsureCopies` with nothing to do, "+size.text+" namespaces", "cached `CreateOrUpdate` for each, and a list",
			"%.1f ms of CPU against %.1f ms; requests: %g against %g", ours/1e6, theirs/1e6, t.requests(size.name+"library"), t.requests(size.name+"loop"))
		if tenth > 0 {
			t.row("", "a tenth of the namespaces", "%.1f times the CPU", ours/tenth)
		}
		tenth = ours
	}
}

func (t *table) credentials() {
	for _, kind := range []variant{{"P256", "P-256 leaves"}, {"RSA2048", "RSA-2048 leaves"}, {"Bcrypt", "bcrypt hashes"}} {
		ours, theirs := "Credentials/"+kind.name+"/Ensure", "Credentials/"+kind.name+"/Verify"
		t.row("`Ensure` with nothing to do, 100 "+kind.text, "parsing and verifying each", "%.0f times as fast (%.2f ms), %g requests",
			t.times(theirs, ours), t.median(ours, "ns/op")/1e6, t.requests(ours))
	}
}

func (t *table) content() {
	for _, shape := range []variant{{"3x32", "3 × 32 B"}, {"20x1024", "20 × 1 KiB"}, {"1x1048576", "1 MiB"}, {"1000x32", "1,000 × 32 B"}} {
		name := "Digest/" + shape.name + "/"
		t.row("`digest.Of`, "+shape.text, "raw SHA-256", "%.2f times as long; allocations: %g", t.times(name+"Of", name+"SHA256"), t.median(name+"Of", "allocs/op"))
		t.row("", "kustomize's hasher", "%.0f times as fast", t.times(name+"Kustomize", name+"Of"))
	}
	t.row("`render.Python`, 50 settings", "text/template with `%q`", "%.1f times as fast", t.times("Python/Template", "Python/Render"))
}

func (t *table) scale() {
	const secrets, mib = 5000, 1 << 20
	heap := func(name string) float64 { return t.median("FirstList/"+name, "B/Secret") }
	peak := func(name string) float64 { return t.median("FirstList/"+name, "peak-MiB") }
	t.row("Watcher's heap, 5,000 Secrets of 16 KiB", "full and metadata informers", "%.1f MiB (%.0f B per Secret), against %.0f and %.0f MiB",
		heap("watcher")*secrets/mib, heap("watcher"), heap("typed")*secrets/mib, heap("metadata")*secrets/mib)
	t.row("Watcher's peak heap during the first list", "full and metadata informers", "%.1f MiB streamed and %.1f MiB in pages, against %.0f and %.0f MiB",
		peak("watcher"), peak("watcher-paged"), peak("typed"), peak("metadata"))
	t.row("Finding a Secret's referrer among 10,000 resources", "100 resources", "%.2f times as long; a scan takes %.0f times as long",
		t.times("Mapping/index/10000", "Mapping/index/100"), t.times("Mapping/scan/10000", "Mapping/scan/100"))
	t.row("A sweep of 10,000 Secrets: 1,000 owners, 100 orphans", "a tenth of each", "%.1f times as long; %g owner reads against %g; peak heap %.1f MiB against %.1f MiB",
		t.times("Sweep/10000", "Sweep/1000"), t.median("Sweep/10000", "reads/op"), t.median("Sweep/1000", "reads/op"),
		t.median("Sweep/10000", "peak-MiB"), t.median("Sweep/1000", "peak-MiB"))
}
