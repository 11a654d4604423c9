package webhookcert_test

import (
	"crypto/tls"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/secretkit/secretkit/webhookcert"
)

// idleManager is never started, and makes no request.
func idleManager(t *testing.T, server webhook.Server) manager.Manager {
	mgr, err := manager.New(&rest.Config{}, manager.Options{WebhookServer: server})
	must(t, err)
	return mgr
}

func validOptions() webhookcert.Options {
	return webhookcert.Options{Service: "app-webhook", Namespace: "app-system", Validating: []string{"app"}}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestSetupRefusesBadOptions(t *testing.T) {
	for text, spoil := range map[string]func(*webhookcert.Options){
		"set Service":                      func(o *webhookcert.Options) { *o = webhookcert.Options{} },
		"without its namespace":            func(o *webhookcert.Options) { o.Service = "app-webhook.app-system.svc" },
		"invalid Namespace":                func(o *webhookcert.Options) { o.Namespace = "App" },
		"invalid Secret":                   func(o *webhookcert.Options) { o.Secret = "app-system/ca" },
		"set Validating, Mutating or CRDs": func(o *webhookcert.Options) { o.Validating = nil },
		`"" in Validating`:                 func(o *webhookcert.Options) { o.Mutating = []string{""} },
		`"a,b" in Validating`:              func(o *webhookcert.Options) { o.CRDs = []string{"a,b"} },
		"neither an IP address":            func(o *webhookcert.Options) { o.Hosts = []string{"localhost:9443"} },
		"invalid Settle":                   func(o *webhookcert.Options) { o.Settle = 10 },
		"invalid Lifetime 10s":             func(o *webhookcert.Options) { o.Lifetime = 10 * time.Second },
		"CAMaxAge -1h":                     func(o *webhookcert.Options) { o.CAMaxAge = -time.Hour },
	} {
		opts, server := validOptions(), &webhook.DefaultServer{}
		spoil(&opts)
		wantError(t, webhookcert.Setup(idleManager(t, server), opts), text)
		if len(server.Options.TLSOpts) > 0 {
			t.Errorf("%s: the server was changed", text)
		}
	}
}

func TestSetupKeepsTheScaffoldsTLSOptions(t *testing.T) {
	sharedWithMetrics := append(make([]func(*tls.Config), 0, 2), func(c *tls.Config) { c.NextProtos = []string{"http/1.1"} })
	server := &webhook.DefaultServer{Options: webhook.Options{TLSOpts: sharedWithMetrics}}
	mgr := idleManager(t, server)
	must(t, webhookcert.Setup(mgr, validOptions()))
	var config tls.Config
	for _, apply := range server.Options.TLSOpts {
		apply(&config)
	}
	if config.GetCertificate == nil || len(config.NextProtos) != 1 {
		t.Error("an option is missing")
	}
	if sharedWithMetrics[:2][1] != nil {
		t.Error("the caller's slice was written to")
	}
	wantError(t, webhookcert.Setup(mgr, validOptions()), "already provide a certificate")
}

func TestCustomServerNeedsSetupCustom(t *testing.T) {
	mgr := idleManager(t, struct{ webhook.Server }{&webhook.DefaultServer{}})
	wantError(t, webhookcert.Setup(mgr, validOptions()), "call SetupCustom")
	get, err := webhookcert.SetupCustom(mgr, validOptions())
	must(t, err)
	_, err = get(nil)
	wantError(t, err, "no certificate yet")
}

// checkRecorder keeps checks as the manager does, where a later one replaces another of its name.
type checkRecorder struct {
	manager.Manager
	checks map[string]healthz.Checker
}

func (m checkRecorder) AddReadyzCheck(name string, check healthz.Checker) error {
	m.checks[name] = check
	return nil
}

func TestEachServerKeepsItsReadinessCheck(t *testing.T) {
	mgr := checkRecorder{idleManager(t, &webhook.DefaultServer{}), map[string]healthz.Checker{}}
	opts := validOptions()
	must(t, webhookcert.Setup(mgr, opts))
	for _, opts.Service = range []string{"second", "third"} {
		_, err := webhookcert.SetupCustom(mgr, opts)
		must(t, err)
	}
	want := []string{"webhookcert", "webhookcert-second", "webhookcert-third"}
	if got := slices.Sorted(maps.Keys(mgr.checks)); !slices.Equal(got, want) {
		t.Errorf("the checks are %q, want %q", got, want)
	}
}

func TestSetupLeavesADisabledServerAlone(t *testing.T) {
	server := &webhook.DefaultServer{Options: webhook.Options{Port: -1}}
	must(t, webhookcert.Setup(idleManager(t, server), webhookcert.Options{}))
	if len(server.Options.TLSOpts) > 0 {
		t.Error("the server was changed")
	}
}
