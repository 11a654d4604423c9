package main

import (
	"bufio"
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

const script = "../../hack/demo.sh"

// bin holds the programs, since linking them for each test would be a third of its cost.
var bin string

var build = sync.OnceValues(func() ([]byte, error) {
	args := []string{"build", "-ldflags=-s -w", "-o", bin, ".", "../plain"}
	for name := range stories {
		args = append(args, "../"+name)
	}
	return exec.Command("go", args...).CombinedOutput()
})

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "secretkit-programs"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	m.Run()
}

// built returns the folder of the programs.
func built(t *testing.T) string {
	t.Helper()
	controlplane.Program(t, "kube-apiserver")
	if out, err := build(); err != nil {
		t.Fatalf("go build: %v: %s", err, out)
	}
	return bin
}

type ending struct {
	output string
	code   int
}

// run runs a command in a process group of its own, as a shell does, with a
// private temporary folder. It calls interrupt once a line of output contains
// cue. It fails the test if a process or a file is left when the command ends.
func run(t *testing.T, cue string, interrupt func(pid int) error, command ...string) ending {
	t.Helper()
	for _, program := range []string{"etcd", "kube-apiserver"} {
		controlplane.Program(t, program)
	}
	tmp := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "TMPDIR="+tmp)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())

	var output strings.Builder
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		output.WriteString(lines.Text() + "\n")
		if interrupt != nil && strings.Contains(lines.Text(), cue) {
			// This also shows that the search for leftovers can find one.
			for len(processesIn(t, tmp)) == 0 {
				must(t, ctx.Err())
			}
			must(t, interrupt(cmd.Process.Pid))
			interrupt = nil
		}
	}
	_ = cmd.Wait() // the caller judges the exit code

	if left := processesIn(t, tmp); len(left) > 0 {
		t.Errorf("processes are left:\n%s", strings.Join(left, "\n"))
	}
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("files are left: %v, %v", left, err)
	}
	return ending{output.String(), cmd.ProcessState.ExitCode()}
}

// processesIn lists the processes whose arguments name the folder.
func processesIn(t *testing.T, dir string) []string {
	out, err := exec.Command(controlplane.Program(t, "ps"), "-A", "-ww", "-o", "args=").Output()
	must(t, err)
	return slices.DeleteFunc(strings.Split(string(out), "\n"), func(line string) bool { return !strings.Contains(line, dir) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (e ending) want(t *testing.T, code int, text string) {
	t.Helper()
	if e.code != code || !strings.Contains(e.output, text) {
		t.Errorf("want exit code %d and %q, got exit code %d", code, text, e.code)
	}
	t.Log(e.output)
}

func TestEveryStoryRunsToItsEnd(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(stories)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			switch name {
			case "push":
				controlplane.Program(t, "vault")
			case "database":
				controlplane.Program(t, "kube-controller-manager")
				if _, err := exec.LookPath("redis-server"); err != nil {
					controlplane.Program(t, "valkey-server")
				}
			}
			run(t, "", nil, "env", "DEMO_BIN="+built(t), script, name).want(t, 0, "Everything above happened as told.")
		})
	}
}

func TestDemoFailsForAnOperatorWithTheUsualBugs(t *testing.T) {
	t.Parallel()
	programs := t.TempDir()
	for _, name := range []string{"plain", "settings"} {
		must(t, os.Symlink(filepath.Join(built(t), "plain"), filepath.Join(programs, name)))
	}

	run(t, "", nil, filepath.Join(built(t), "demo"), "-programs", programs, "-examples", "..", "settings").
		want(t, 1, "this did not happen: secretkit")
}

func TestInterruptLeavesNothingBehind(t *testing.T) {
	ctrlC := func(pid int) error { return syscall.Kill(-pid, syscall.SIGINT) }
	for name, c := range map[string]struct {
		cue       string
		interrupt func(pid int) error
		code      int
	}{
		"Ctrl-C during the build":         {"==> building", ctrlC, 130},
		"Ctrl-C while the server starts":  {"==> starting", ctrlC, 130},
		"Ctrl-C while the operators run":  {"3. Edit a label", ctrlC, 130},
		"SIGTERM to the script by itself": {"1. Create", func(pid int) error { return syscall.Kill(pid, syscall.SIGTERM) }, 143},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kept := built(t)
			if c.cue == "==> building" {
				kept = ""
			}
			end := run(t, c.cue, c.interrupt, "env", "DEMO_BIN="+kept, script)
			end.want(t, c.code, c.cue)
			if strings.Contains(end.output, "In all:") {
				t.Error("the demo ran on to its end")
			}
		})
	}
}

func TestUnknownExampleListsTheKnownOnes(t *testing.T) {
	run(t, "", nil, script, "setings").want(t, 2, strings.Join(slices.Sorted(maps.Keys(stories)), " "))
}
