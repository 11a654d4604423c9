package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Command says how to start the operator.
type Command struct {
	// Args holds the binary and its arguments. $(KUBECONFIG) in them is replaced with
	// the kubeconfig's path.
	Args []string
	// Env has entries of the form NAME=VALUE.
	Env []string
	// Network leaves the user's proxy variables as they are.
	Network bool
}

const (
	kubeconfigPath = "$(KUBECONFIG)"
	// Nothing listens on port 1, and only root could.
	closedProxy = "http://127.0.0.1:1"
)

var (
	// inherited lists the variables that a binary needs in order to run. The rest of
	// the user's environment is withheld, because it may give access to their cluster
	// or cloud account.
	inherited = []string{"PATH", "LANG", "LC_ALL", "TZ", "USER", "LD_LIBRARY_PATH", "NODE_PATH", "PYTHONPATH", "VIRTUAL_ENV", "JAVA_HOME"}
	proxies   = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"}
	noProxies = []string{"NO_PROXY", "no_proxy"}
	// reserved lists the variables that could point the binary at another cluster.
	reserved = []string{"KUBECONFIG", "HOME", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"}
)

// Check returns an error if the binary cannot be started, or if a setting could point
// it at a real cluster.
func (c Command) Check() error {
	if errUnsupported != nil {
		return errUnsupported
	}
	if _, err := exec.LookPath(c.Args[0]); err != nil {
		return fmt.Errorf("cannot run %s: %w", c.Args[0], errors.Unwrap(err))
	}
	for _, entry := range c.Env {
		if name, _, _ := strings.Cut(entry, "="); slices.Contains(reserved, name) {
			return fmt.Errorf("%s cannot be set, since it could lead the command to a real cluster", name)
		}
	}
	for i, arg := range c.Args[1:] {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+2 < len(c.Args) {
			value = c.Args[i+2]
		}
		if (name == "-kubeconfig" || name == "--kubeconfig") && value != kubeconfigPath {
			return fmt.Errorf("the command's %s could lead it to a real cluster; leave it out, or pass '%s=%s'", name, name, kubeconfigPath)
		}
	}
	return nil
}

// kubeconfigIn returns the default kubeconfig path, because some clients ignore
// $KUBECONFIG.
func kubeconfigIn(home string) string { return filepath.Join(home, ".kube", "config") }

func (c Command) args(home string) []string {
	args := slices.Clone(c.Args)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], kubeconfigPath, kubeconfigIn(home))
	}
	return args
}

func (c Command) environ(home string) []string {
	// Python buffers output that goes to a pipe, and a kill would lose the buffer.
	env := []string{"HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + kubeconfigIn(home), "PYTHONUNBUFFERED=1"}
	for _, name := range slices.Concat(inherited, proxies) {
		if value, ok := os.LookupEnv(name); !c.Network && slices.Contains(proxies, name) {
			env = append(env, name+"="+closedProxy)
		} else if ok {
			env = append(env, name+"="+value)
		}
	}
	for _, name := range noProxies {
		direct := "127.0.0.1,localhost"
		if theirs := os.Getenv(name); c.Network && theirs != "" {
			direct += "," + theirs
		}
		env = append(env, name+"="+direct)
	}
	return append(env, c.Env...)
}
