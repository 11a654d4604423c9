package main

import (
	"bufio"
	"context"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

const script = "../../hack/demo.sh"

// bin holds the binaries, since linking them for each test would be a third of its cost.
var bin string

var build = sync.OnceValues(func() ([]byte, error) {
	args := []string{"build", "-ldflags=-s -w", "-o", bin, ".", "../plain"}
	for name := range demos {
		args = append(args, "../"+name)
	}
	return exec.Command("go", args...).CombinedOutput()
})

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "secretkit-bin"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	m.Run()
}

// built returns the folder of the binaries.
func built(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("builds every example")
	}
	if out, err := build(); err != nil {
		t.Fatalf("go build: %v: %s", err, out)
	}
	return bin
}

func requireAPIServer(t *testing.T) {
	t.Helper()
	controlplane.Program(t, "etcd")
	controlplane.Program(t, "kube-apiserver")
}

// withoutServers returns the start of a command line that finds no server, and cannot install one.
func withoutServers(t *testing.T) []string {
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return slices.ContainsFunc([]string{"micromamba", "kube-apiserver", "vault"}, func(name string) bool {
			_, err := os.Stat(filepath.Join(dir, name))
			return err == nil
		})
	})
	offline := t.TempDir()
	must(t, os.Symlink(controlplane.Program(t, "false"), filepath.Join(offline, "setup-envtest")))
	return []string{"env", "PATH=" + offline + ":" + strings.Join(path, ":"), "KUBEBUILDER_ASSETS=", "SECRETKIT_CACHE=" + t.TempDir(),
		"DEMO_BIN=" + built(t), script}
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
	controlplane.Program(t, "ps")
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
	_ = cmd.Wait() // the caller checks the exit code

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

// simulated returns the command line of a demo on the simulated cluster, without the script.
func simulated(t *testing.T, operators, name string) []string {
	return []string{filepath.Join(built(t), "demo"), "-bin", operators, "-simulated", "-examples", "..", name}
}

// Each example's own tests run it on a real API server, under its role.
func TestEveryDemoPasses(t *testing.T) {
	t.Parallel()
	for _, name := range slices.Sorted(maps.Keys(demos)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			switch name {
			case "database":
				controlplane.Program(t, "kube-controller-manager")
				if _, err := exec.LookPath("redis-server"); err != nil {
					controlplane.Program(t, "valkey-server")
				}
				fallthrough
			case "settings":
				requireAPIServer(t)
				run(t, "", nil, "env", "DEMO_BIN="+built(t), script, name, "-brief").want(t, 0, "Every step passed, on a real API server.")
			case "push":
				controlplane.Program(t, "vault")
				fallthrough
			default:
				run(t, "", nil, simulated(t, built(t), name)...).want(t, 0, "Every step passed, on the simulated cluster.")
			}
		})
	}
}

func TestEveryRoleIsBoundToItsOperator(t *testing.T) {
	for name := range demos {
		s := &demo{name: name, examples: ".."}
		account := rbacv1.Subject{Kind: "ServiceAccount", Namespace: name + "-system", Name: name + "-operator"}
		roles, bound := map[string]bool{}, map[string]bool{}
		for _, obj := range slices.Concat(s.manifests("deploy.yaml"), s.manifests("role.yaml")) {
			switch obj.GetKind() {
			case "Role", "ClusterRole":
				roles[path.Join(obj.GetKind(), obj.GetNamespace(), obj.GetName())] = true
			case "RoleBinding", "ClusterRoleBinding":
				var binding rbacv1.RoleBinding
				must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &binding))
				bound[path.Join(binding.RoleRef.Kind, binding.Namespace, binding.RoleRef.Name)] = slices.Contains(binding.Subjects, account)
			}
		}
		if len(roles) == 0 || !maps.Equal(roles, bound) {
			t.Errorf("%s has the roles %v, and binds its service account to %v", name, roles, bound)
		}
	}
}

func TestDemoRunsOnTheSimulatedClusterWithoutServers(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]ending{
		"settings": {"Every step passed, on the simulated cluster.", 0},
		"push":     {"needs a real Vault", 1},
		"database": {"needs kube-controller-manager", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, "", nil, append(withoutServers(t), name)...).want(t, want.code, want.output)
		})
	}
}

func TestDemoFailsForAnOperatorWithTheUsualBugs(t *testing.T) {
	t.Parallel()
	binDir := t.TempDir()
	for _, name := range []string{"plain", "settings"} {
		must(t, os.Symlink(filepath.Join(built(t), "plain"), filepath.Join(binDir, name)))
	}

	run(t, "", nil, simulated(t, binDir, "settings")...).want(t, 1, "this did not happen: secretkit")
}

func TestInterruptLeavesNothingBehind(t *testing.T) {
	t.Parallel()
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
			command := withoutServers(t)
			switch c.cue {
			case "==> building":
				command = []string{"env", "DEMO_BIN=", script}
			case "==> starting":
				requireAPIServer(t)
				command = []string{"env", "DEMO_BIN=" + built(t), script}
			}
			end := run(t, c.cue, c.interrupt, command...)
			end.want(t, c.code, c.cue)
			if strings.Contains(end.output, "In all:") {
				t.Error("the demo ran on to its end")
			}
		})
	}
}

func TestUnknownExampleListsTheKnownOnes(t *testing.T) {
	run(t, "", nil, script, "setings").want(t, 2, strings.Join(slices.Sorted(maps.Keys(demos)), " "))
}
