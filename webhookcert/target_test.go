package webhookcert_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/secretkit/secretkit/pki"
)

func (w *world) wantUnready(p *pod, cause string) {
	w.Helper()
	if err := p.ready(); err == nil || !strings.Contains(err.Error(), cause) {
		w.Errorf("the probe returned %v, want a failure with %q", err, cause)
	}
}

func TestResetBundleIsInjectedAgain(t *testing.T) {
	w := newWorld(t)
	w.startReady()
	w.setBundles(nil)
	eventually(t, "the CA is back", func() error { return w.trustOnly(w.ca()) })
	validating := w.validating()
	w.edit(validating, func() { validating.Webhooks[0].ClientConfig.CABundle = []byte("\n") })
	eventually(t, "the CA has replaced a placeholder", func() error { return w.trustOnly(w.ca()) })
}

func TestLongSettleDoesNotDelayInjection(t *testing.T) {
	w := newWorld(t)
	w.opts.Settle = 5 * time.Hour
	var refused atomic.Bool
	w.start(podOptions{send: func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(req.URL.Path, "/validatingwebhookconfigurations") && !refused.Swap(true) {
			return nil, errors.New("the first watch fails")
		}
		return next.RoundTrip(req)
	}})
	eventually(t, "there is a CA", func() error { return holds(len(w.ca()) > 0) })
	// Together, these use up the passes that a replica may make in a burst.
	for range 12 {
		eventually(t, "the CA is injected", func() error { return w.trustOnly(w.ca()) })
		validating := w.validating()
		w.edit(validating, func() { validating.Webhooks[0].ClientConfig.CABundle = nil })
	}
}

func TestBundleGetsTheServedCAEvenWithoutASecret(t *testing.T) {
	w := newWorld(t)
	w.startReady().stop()
	w.config = w.without("create", "secrets")
	p, old := w.startReady(), w.ca()
	w.deleteSecret()
	w.setBundles(nil)
	eventually(t, "the CA is back", func() error { return w.trustOnly(old) })
	must(t, p.ready())
}

func TestCAOfAnotherInjectorStaysForItsPods(t *testing.T) {
	w := newWorld(t)
	theirs := newCA(t, time.Now())[pki.CACert]
	w.setBundles(theirs)
	w.startReady()
	must(t, w.trustOnly(theirs, w.ca()))
}

func TestOnlyOurWebhooksGetTheBundle(t *testing.T) {
	w := newWorld(t)
	w.opts.Hosts = []string{"127.0.0.1"}
	config := w.validating()
	w.edit(config, func() {
		for i, to := range []admissionv1.WebhookClientConfig{
			{URL: ptr.To(fmt.Sprintf("https://127.0.0.1:%d/admit", w.service.port))},
			{URL: ptr.To("https://localhost/admit")},
			{Service: &admissionv1.ServiceReference{Namespace: w.ns, Name: "other"}},
			{Service: &admissionv1.ServiceReference{Namespace: "other", Name: w.opts.Service}, CABundle: []byte("theirs")},
		} {
			hook := config.Webhooks[0]
			hook.Name, hook.ClientConfig = fmt.Sprintf("hook%d.example.com", i), to
			if i > 0 {
				hook.Rules = nil // It is never called.
			}
			config.Webhooks = append(config.Webhooks, hook)
		}
	})
	want := config.DeepCopy().Webhooks
	w.startReady()
	eventually(t, "a request is admitted through the Service and the URL", w.admit)
	w.reload(config)
	for i := range 2 {
		want[i].ClientConfig.CABundle = config.Webhooks[i].ClientConfig.CABundle
	}
	if diff := cmp.Diff(want, config.Webhooks); diff != "" {
		t.Errorf("webhooks (-want +got):\n%s", diff)
	}
}

func TestMissingTargetIsReportedAndHoldsNothing(t *testing.T) {
	w := newWorld(t)
	must(t, w.c.Delete(t.Context(), w.validating()))
	p := w.startReady()
	eventually(t, "it is logged", func() error { return p.logged("ValidatingWebhookConfiguration " + w.ns + " does not exist") })
	old := w.ca()
	w.askForCA("1")
	w.awaitNewCA(old, p)
	w.create(w.validating())
	eventually(t, "it has the CA", func() error { return p.serves(w.host(), w.bundles()[0]) })
}

func TestTargetThatPointsElsewhereKeepsANewReplicaUnready(t *testing.T) {
	w := newWorld(t)
	w.opts.Service, w.opts.Secret = "app-webhok", "app-webhook-ca"
	p := w.start(podOptions{})
	cause := fmt.Sprintf("points at Service %[1]s/app-webhook, and not at Service %[1]s/app-webhok", w.ns)
	eventually(t, "the cause is logged", func() error { return p.logged(cause) })
	w.wantUnready(p, cause)
}

// One target never gets the new CA, so the pod has to go on with the old one.
func TestForbiddenTargetHoldsTheReplacement(t *testing.T) {
	t.Parallel()
	for name, replace := range map[string]func(*world){"asked for": func(w *world) { w.askForCA("1") }, "deleted": (*world).deleteSecret} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.startReady().stop()
			full, old := w.config, w.ca()
			w.config = w.without("patch", "mutatingwebhookconfigurations")
			p := w.startReady()
			replace(w)
			// Passes are half of Settle apart, or follow one of a few events.
			eventually(t, "it has retried for longer than Settle", func() error {
				return holds(len(slices.DeleteFunc(p.requested(), func(r string) bool { return !strings.HasPrefix(r, "PATCH") })) > 12)
			})
			must(t, p.logged("writing the caBundle of MutatingWebhookConfiguration", "forbidden"))
			must(t, p.ready())
			must(t, p.serves(w.host(), old))
			must(t, w.admit())

			w.config = full
			w.awaitNewCA(old, p, w.start(podOptions{}))
		})
	}
}

func TestEachVerbOfTheRoleIsNeeded(t *testing.T) {
	w := newWorld(t)
	for _, role := range w.roles() {
		for _, rule := range role.Rules {
			for _, verb := range rule.Verbs {
				w.setBundles(nil)
				if w.secret().UID != "" {
					w.deleteSecret()
				}
				if verb == "update" {
					w.create(w.blankSecret())
				}
				w.config = w.without(verb, rule.Resources[0])
				p := w.start(podOptions{})
				cause := fmt.Sprintf("cannot %s resource", verb)
				eventually(t, "the verb is missed", func() error { return p.logged(cause, rule.Resources[0]) })
				if verb == "watch" {
					eventually(t, "the pod is ready, by polling", p.ready)
				} else {
					w.wantUnready(p, cause)
				}
				w.service.kill(p)
			}
		}
	}
}

func TestCertificateIsIssuedWhileTheSecretCannotBeWritten(t *testing.T) {
	w := newWorld(t)
	w.startReady().stop()
	w.askForCA("1")
	w.config = w.without("update", "secrets")
	p := w.startReady()
	eventually(t, "the cause is logged", func() error { return p.logged("cannot update resource") })
	must(t, p.serves(w.host(), w.ca()))
}

func TestReplicasAtRestMakeNoRequest(t *testing.T) {
	w := newWorld(t)
	pods := []*pod{w.start(podOptions{}), w.start(podOptions{})}
	for _, p := range pods {
		eventually(t, "the pod is ready", p.ready)
		must(t, holds(p.logged(`"error"`) != nil))
	}
	eventually(t, "five times Settle passes without a request", func() error {
		before := len(pods[0].requested()) + len(pods[1].requested())
		time.Sleep(5 * w.opts.Settle)
		return holds(len(pods[0].requested())+len(pods[1].requested()) == before)
	})
	for _, request := range w.startReady().requested() {
		if !strings.HasPrefix(request, "GET") {
			t.Errorf("a third replica wrote: %s", request)
		}
	}
}
