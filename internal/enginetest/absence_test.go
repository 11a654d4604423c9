package enginetest

import (
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/snapshot"
)

// A lostRoute answers some requests as a proxy with no backend does.
type lostRoute struct {
	http.RoundTripper
	route string // a method and a resource
}

func (l lostRoute) RoundTrip(r *http.Request) (*http.Response, error) {
	if method, resource, _ := strings.Cut(l.route, " "); r.Method != method || !strings.Contains(r.URL.Path, "/"+resource+"/") {
		return l.RoundTripper.RoundTrip(r)
	}
	return &http.Response{
		StatusCode: http.StatusNotFound, Header: http.Header{"Content-Type": {"text/plain"}}, Request: r,
		Body: io.NopCloser(strings.NewReader("404 page not found")),
	}, nil
}

func TestAProxys404IsNoAbsence(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for name, c := range map[string]struct {
		route string
		call  func(*world, secretkit.Result) error
	}{
		"Ensure": {"GET secrets", func(w *world, _ secretkit.Result) error { _, err := w.Ensure(ctx, w.owner, w.secret("on")); return err }},
		"Ensure, updating": {"PUT secrets", func(w *world, _ secretkit.Result) error {
			_, err := w.Ensure(ctx, w.owner, w.secret("off"))
			return err
		}},
		"Confirm": {"GET secrets", func(_ *world, res secretkit.Result) error { return res.Confirm(ctx) }},
		"RemoveKeys": {"GET secrets", func(w *world, _ secretkit.Result) error {
			_, err := w.RemoveKeys(ctx, w.owner, secretkit.Keys{Name: w.name})
			return err
		}},
		"an optional key": {"GET secrets", func(w *world, _ secretkit.Result) error {
			_, err := snapshot.New(w.Live).Read(ctx, w.owner, []snapshot.Ref{{Name: w.name, Key: "password", Optional: true}}, snapshot.ReadOptions{})
			return err
		}},
		"a snapshot's Get": {"GET secrets", func(w *world, _ secretkit.Result) error {
			return snapshot.New(w.Live).Get(ctx, w.key(), &corev1.Secret{})
		}},
		"Ensure, reading the owner": {"GET configmaps", func(w *world, _ secretkit.Result) error {
			_, err := w.Ensure(ctx, w.owner, w.secret("off"))
			return err
		}},
		"DeleteAll": {"DELETE secrets", func(w *world, _ secretkit.Result) error {
			w.editOwner(func(o *corev1.ConfigMap) { o.Finalizers = []string{"example.com/hold"} })
			must(w.t, w.api.Delete(ctx, w.owner.DeepCopy()))
			_, err := (&ownership.Cleaner{Client: w.Client, Live: w.Live}).DeleteAll(ctx, w.owner)
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := next(t)
			res := w.ensure(w.secret("on"))
			config := rest.CopyConfig(shared.Get(t).Config)
			config.Wrap(func(rt http.RoundTripper) http.RoundTripper { return lostRoute{rt, c.route} })
			proxied, err := client.New(config, client.Options{})
			must(t, err)
			w.Client, w.Live = proxied, proxied

			err = c.call(w, res)
			same(t, "reason", outcome.ReasonFailed, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
			same(t, "NotFound", false, apierrors.IsNotFound(err))
			same(t, "passwords made", 1, w.made.Load())
		})
	}
}
