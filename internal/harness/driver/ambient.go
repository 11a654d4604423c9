package driver

import (
	"errors"
	"flag"
	"io"
	stdlog "log"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/go-logr/logr/funcr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit/internal/harness/trace"
)

// An operator can use two process-wide settings: the global logger and the default
// kubeconfig. Tests run in parallel, so this file routes each use to the run whose
// synctest bubble it comes from.
var worlds sync.Map // maps a bubble's ID to its World

// RegisterWorld registers w as the World of the caller's synctest bubble, until leave is
// called.
func RegisterWorld(w World) (leave func()) {
	bubble := currentBubble()
	if bubble == "" {
		return func() {}
	}
	worlds.Store(bubble, w)
	return func() { worlds.Delete(bubble) }
}

func currentWorld() (World, bool) {
	stored, _ := worlds.Load(currentBubble())
	w, ok := stored.(World)
	return w, ok
}

// CaptureGlobalLog routes the output of klog and of package log to the runs. It does so for
// controller-runtime's global logger too, unless the test has already set that. If it were left
// unset, controller-runtime would print a warning after 30 seconds of simulated time.
var CaptureGlobalLog = sync.OnceFunc(func() {
	stdlog.SetOutput(runLog{stdlog.Writer()})
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	_ = flags.Parse([]string{"-logtostderr=false", "-stderrthreshold=FATAL", "-one_output"}) // These are klog's own flags.
	klog.SetOutput(runLog{os.Stderr})
	log.SetLogger(funcr.New(func(name, line string) {
		// Discard controller-runtime's own logs about caches and sources. Finding the run
		// for each of those lines would take a tenth of a check's time.
		if first, _, _ := strings.Cut(name, "/"); first == "controller-runtime" {
			return
		}
		if w, ok := currentWorld(); ok && w.Log.Enabled() {
			w.Record.Add(logText(name, line))
		}
	}, funcr.Options{Verbosity: logLevel}))
})

// A runLog gives each line to the run that it comes from, and any other line to the Writer.
type runLog struct{ io.Writer }

func (l runLog) Write(line []byte) (int, error) {
	w, ok := currentWorld()
	if !ok {
		return l.Writer.Write(line)
	}
	w.Record.Add(trace.Text{Medium: trace.Log, Text: string(line)})
	return len(line), nil
}

// decoyKubeconfig replaces the default kubeconfig. Its auth provider replaces the
// transport, so no connection is opened. Code that uses only the server address
// reaches a closed port.
const decoyKubeconfig = `apiVersion: v1
kind: Config
current-context: secrettest
contexts: [{name: secrettest, context: {cluster: secrettest, user: secrettest}}]
clusters: [{name: secrettest, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: secrettest, user: {auth-provider: {name: secrettest}}}]
`

var registerProvider = sync.OnceValue(func() error {
	return rest.RegisterAuthProviderPlugin("secrettest", func(string, map[string]string, rest.AuthProviderConfigPersister) (rest.AuthProvider, error) {
		return ambientRoute{}, nil
	})
})

type ambientRoute struct{}

func (ambientRoute) Login() error                                        { return nil }
func (r ambientRoute) WrapTransport(http.RoundTripper) http.RoundTripper { return r }

func (ambientRoute) RoundTrip(req *http.Request) (*http.Response, error) {
	w, ok := currentWorld()
	if !ok {
		return nil, errors.New("secrettest hides the ambient kubeconfig while it runs an operator; use mgr.GetConfig()")
	}
	config := w.Cluster.Config()
	server, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.URL.Scheme = server.Scheme
	req.URL.Host = server.Host
	return config.Transport.RoundTrip(req)
}

var hidden struct {
	sync.Mutex
	users   int
	restore func() error
}

// HideKubeconfig makes all the usual ways of loading a kubeconfig return one for the
// run's cluster. It stays in effect until every caller has called restore.
func HideKubeconfig() (restore func() error, err error) {
	hidden.Lock()
	defer hidden.Unlock()
	if hidden.users == 0 {
		if hidden.restore, err = installDecoyKubeconfig(); err != nil {
			return nil, err
		}
	}
	hidden.users++
	return func() error {
		hidden.Lock()
		defer hidden.Unlock()
		hidden.users--
		if hidden.users > 0 {
			return nil
		}
		return hidden.restore()
	}, nil
}

func installDecoyKubeconfig() (func() error, error) {
	home, err := os.MkdirTemp("", "secrettest-")
	if err != nil {
		return nil, err
	}
	undo := []func() error{func() error { return os.RemoveAll(home) }}
	restore := func() (err error) {
		for _, f := range undo {
			err = errors.Join(err, f())
		}
		return err
	}
	file := filepath.Join(home, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)
	err = errors.Join(registerProvider(), os.Mkdir(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(decoyKubeconfig), 0o600))

	// An empty host switches the in-cluster configuration off.
	for name, value := range map[string]string{"KUBECONFIG": file, "HOME": home, "KUBERNETES_SERVICE_HOST": "", "KUBERNETES_MASTER": ""} {
		if old, set := os.LookupEnv(name); set {
			undo = append(undo, func() error { return os.Setenv(name, old) })
		} else {
			undo = append(undo, func() error { return os.Unsetenv(name) })
		}
		err = errors.Join(err, os.Setenv(name, value))
	}
	if f := flag.Lookup("kubeconfig"); f != nil && f.Value.String() != "" {
		old := f.Value.String()
		undo = append(undo, func() error { return f.Value.Set(old) })
		err = errors.Join(err, f.Value.Set(file))
	}
	old := clientcmd.RecommendedHomeFile
	clientcmd.RecommendedHomeFile = file
	undo = append(undo, func() error { clientcmd.RecommendedHomeFile = old; return nil })
	if err != nil {
		return nil, errors.Join(err, restore())
	}
	return restore, nil
}
