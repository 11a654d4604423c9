//go:build api

package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestReleaseAndTodaysCodeOpenWhatTheOtherStores(t *testing.T) {
	source, err := filepath.Abs("testdata/operator/main.go")
	must(t, err)
	build := func(library string) string {
		program := filepath.Join(t.TempDir(), "operator")
		run(t, library, nil, "go", "build", "-o", program, source)
		return program
	}
	reconcile := func(program, cluster string, tokens ...string) string {
		cmd := exec.CommandContext(t.Context(), program, tokens...)
		cmd.Stdin, cmd.Stderr = strings.NewReader(cluster), os.Stderr
		out, err := cmd.Output()
		must(t, err)
		return string(out)
	}
	released, today := build(checkOutRelease(t)), build(root)
	for name, c := range map[string]struct{ writer, reader string }{"an upgrade": {released, today}, "a rollback": {today, released}} {
		cluster := "{}"
		for _, token := range []string{"1", "2", "3", "1"} {
			before := cluster
			cluster = reconcile(c.writer, cluster, token, token)
			if cluster == before {
				t.Fatalf("the token %s changes nothing", token)
			}
			// The output has each resourceVersion, and the pod template.
			if after := reconcile(c.reader, cluster, token); after != cluster {
				t.Errorf("%s at the token %s changes\n%s\nto\n%s", name, token, cluster, after)
			}
		}
	}
}
