package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The module has one test that passes, and one that skips as a test with no server does.
const sampleTests = `package sample

import "testing"

func TestRuns(t *testing.T)  {}
func TestSkips(t *testing.T) { t.Skip("no server") }
`

// makeTest runs "make test" for a small module, with only Go, make, bash and
// the standard utilities on PATH, and with no way to download anything.
func makeTest(t *testing.T, env ...string) (output string, err error) {
	if testing.Short() {
		t.Skip("needs make and bash")
	}
	bin, cache, module := t.TempDir(), t.TempDir(), t.TempDir()
	for _, name := range strings.Fields("go make bash sh env cat cksum cut dirname grep mktemp paste rm sed xargs") {
		path, err := exec.LookPath(name)
		must(t, err)
		must(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	must(t, os.WriteFile(filepath.Join(bin, "setup-envtest"), []byte("#!/bin/sh\nexit 1\n"), 0o755))
	gotestsum := filepath.SplitList(run(t, root, nil, "hack/tools.sh", "gotestsum"))[0]
	must(t, os.Symlink(gotestsum, filepath.Join(cache, filepath.Base(gotestsum))))
	must(t, os.WriteFile(filepath.Join(module, "go.mod"), []byte("module sample\n\ngo 1.25\n"), 0o644))
	must(t, os.WriteFile(filepath.Join(module, "sample_test.go"), []byte(sampleTests), 0o644))

	cmd := exec.CommandContext(t.Context(), "make", "--no-print-directory", "test", "MODULES="+module)
	cmd.Dir = root
	cmd.Env = append(cmd.Environ(), "PATH="+bin, "SECRETKIT_CACHE="+cache,
		"KUBEBUILDER_ASSETS=", "MAKEFLAGS=", "LIBRARY_GO=", "LIBRARY_DEPS=")
	cmd.Env = append(cmd.Env, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestMakeTestSaysWhatItSkippedAndHowToGetIt(t *testing.T) {
	output, err := makeTest(t, "CI=")
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	_, summary, _ := strings.Cut(output, "==> all modules")
	for _, want := range []string{"DONE 2 tests, 1 skipped", "Skipped tests: 1\n", "kube-apiserver, ", "vault, ", "PostgreSQL", "install.sh"} {
		if !strings.Contains(summary, want) {
			t.Errorf("the summary lacks %q:\n%s", want, output)
		}
	}
}

func TestMakeTestFailsInCIWhenAServerIsMissing(t *testing.T) {
	output, err := makeTest(t, "CI=true")
	if err == nil || !strings.Contains(output, "kube-apiserver: not found") || strings.Contains(output, "==> testing") {
		t.Errorf("it ended with %v:\n%s", err, output)
	}
}
