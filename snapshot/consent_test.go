package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

func sharedWith(list string, pairs ...string) *corev1.Secret {
	s := secret("bank", "db", pairs...)
	s.Annotations = map[string]string{snapshot.SharedWith: list}
	return s
}

var bankRefs = []snapshot.Ref{{Namespace: "bank", Name: "db", Key: "k"}}

func answer(agrees bool, err error) snapshot.Consent {
	return func(context.Context, snapshot.Request) (bool, error) { return agrees, err }
}

func TestAnnotationNamesWhoMayRead(t *testing.T) {
	referrers := []string{"shop/app", "shop/other", "shopping/app", "/app", "/shop"}
	for list, want := range map[string]string{
		"":                      "",
		" ,\n":                  "",
		"shop":                  "shop/app shop/other",
		"a,shop,":               "shop/app shop/other",
		"a\r\n shopping\n":      "shopping/app",
		"shop/app /shop":        "shop/app /shop",
		"shop*":                 "shop/app shop/other shopping/app",
		"*/app":                 "shop/app shopping/app /app",
		"/*":                    "/app /shop",
		"*":                     strings.Join(referrers, " "),
		"shop/ / app Shop true": "",
		"shop.* [shop] s?op":    "",
	} {
		var got []string
		for _, who := range referrers {
			namespace, name, _ := strings.Cut(who, "/")
			live := newStub(sharedWith(list, "k", marker))
			if _, err := snapshot.New(live).Read(t.Context(), referrer(namespace, name), bankRefs, snapshot.ReadOptions{Consent: snapshot.ByAnnotation}); err == nil {
				got = append(got, who)
			}
			if n := live.gets[client.ObjectKey{Namespace: "bank", Name: "db"}]; n != 1 {
				t.Errorf("%d requests, want one", n)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q lets %q read, want %q", list, got, want)
		}
	}
}

func TestRefusedSecretLooksLikeAMissingOne(t *testing.T) {
	app := referrer("shop", "app")
	rapid.Check(t, func(t *rapid.T) {
		refused := sharedWith("others", rapid.SampledFrom([][]string{nil, {"k", marker}, {"k", ""}, {"K", marker}}).Draw(t, "data")...)
		refused.Type = rapid.SampledFrom([]corev1.SecretType{"", corev1.SecretTypeTLS}).Draw(t, "type")
		ref := bankRefs[0]
		ref.Optional, ref.Type = rapid.Bool().Draw(t, "optional"), rapid.SampledFrom([]corev1.SecretType{"", "other"}).Draw(t, "wanted type")
		opts := snapshot.ReadOptions{Immutable: rapid.Bool().Draw(t, "immutable")}
		consents := []snapshot.Consent{snapshot.ByAnnotation, answer(false, nil), answer(true, errors.New("no answer")), answer(true, apierrors.NewNotFound(corev1.Resource("grants"), "g"))}
		consent := consents[rapid.IntRange(0, len(consents)-1).Draw(t, "consent")]
		look := func(live client.Reader) (seen []string) {
			bank := snapshot.New(live).From("bank", consent)
			values, read := bank.Read(t.Context(), app, []snapshot.Ref{ref}, opts)
			_, supplied := bank.Supplied(app, "db", "k")(t.Context(), nil)
			_, all := bank.Data(t.Context(), app, "db")
			for _, err := range []error{read, supplied, all} {
				seen = append(seen, fmt.Sprint(values, err, reasonOf(err)))
				if apierrors.IsNotFound(err) || supplied == nil || all == nil {
					t.Fatalf("got the error %v, want one that callers do not ignore", err)
				}
			}
			return seen
		}
		if d := cmp.Diff(look(newStub()), look(newStub(refused))); d != "" {
			t.Fatalf("(-missing +refused):\n%s", d)
		}
	})
}

func TestConsentAndAllowBothHaveToAgree(t *testing.T) {
	grants := corev1.Resource("grants")
	allow := func(yes bool) func(client.ObjectKey) bool { return func(client.ObjectKey) bool { return yes } }
	for name, c := range map[string]struct {
		namespace string
		opts      snapshot.ReadOptions
		reason    string
	}{
		"the annotation alone":     {"shop", snapshot.ReadOptions{}, outcome.ReasonInvalidInput},
		"both agree":               {"shop", snapshot.ReadOptions{Allow: allow(true), Consent: answer(true, nil)}, outcome.ReasonReconciled},
		"Allow refuses":            {"shop", snapshot.ReadOptions{Allow: allow(false), Consent: answer(true, nil)}, outcome.ReasonInvalidInput},
		"Consent refuses":          {"shop", snapshot.ReadOptions{Allow: allow(true), Consent: answer(false, nil)}, outcome.ReasonPreconditionsNotMet},
		"Consent fails":            {"shop", snapshot.ReadOptions{Consent: answer(true, errors.New("no answer"))}, outcome.ReasonFailed},
		"its grant is missing":     {"shop", snapshot.ReadOptions{Consent: answer(true, apierrors.NewNotFound(grants, "g"))}, outcome.ReasonPreconditionsNotMet},
		"grants are not served":    {"shop", snapshot.ReadOptions{Consent: answer(false, apierrors.NewNotFound(grants, ""))}, outcome.ReasonFailed},
		"a proxy answers 404":      {"shop", snapshot.ReadOptions{Consent: answer(false, apierrors.NewGenericServerResponse(404, "get", grants, "g", "", 0, true))}, outcome.ReasonFailed},
		"the referrer's namespace": {"bank", snapshot.ReadOptions{Consent: answer(false, nil)}, outcome.ReasonReconciled},
	} {
		_, err := snapshot.New(newStub(sharedWith("*", "k", marker))).Read(t.Context(), referrer(c.namespace, "app"), bankRefs, c.opts)
		if reasonOf(err) != c.reason || apierrors.IsNotFound(err) {
			t.Errorf("%s: got %v, want %s", name, err, c.reason)
		}
	}
	_, err := snapshot.New(newStub(sharedWith("*", "k", marker))).From("bank", nil).Data(t.Context(), referrer("shop", "app"), "db")
	if reasonOf(err) != outcome.ReasonInvalidInput {
		t.Errorf("From with no Consent: got %v, want InvalidInput", err)
	}
}

func TestWithdrawnConsentKeepsASuppliedValueAndStopsTheNext(t *testing.T) {
	ctx, app, source := t.Context(), referrer("shop", "app"), sharedWith("shop", "k", "first\n")
	cluster := fake.NewClientBuilder().WithObjects(app, source).Build()
	writer := &secretkit.Writer{Client: cluster, Live: cluster}
	bank := func() *snapshot.Reader { return snapshot.New(cluster).From("bank", snapshot.ByAnnotation) }
	ensure := func(from *snapshot.Reader) (string, error) {
		entry := policy.Rotating("password", policy.Password(20), policy.Triggers{})
		entry.Supplied = from.Supplied(app, "db", "k")
		res, err := writer.Ensure(ctx, app, secretkit.Secret{Name: "app", Data: []policy.Entry{entry}})
		return string(res.Data["password"]), err
	}
	_, err := ensure(bank())
	must(t, err)

	source.Data["k"] = []byte("second")
	must(t, cluster.Update(ctx, source))
	slow := bank()
	values, err := slow.Read(ctx, app, []snapshot.Ref{{Name: "db", Key: "k"}}, snapshot.ReadOptions{})
	must(t, err)
	source.Annotations = nil
	must(t, cluster.Update(ctx, source))
	if _, err := ensure(slow); !errors.Is(err, secretkit.ErrStale) || !errors.Is(values[0].Confirm(ctx), secretkit.ErrStale) {
		t.Errorf("a read from before the withdrawal gave %v and %v, want ErrStale", err, values[0].Confirm(ctx))
	}
	if got, err := ensure(bank()); got != "first" || reasonOf(err) != outcome.ReasonPreconditionsNotMet {
		t.Errorf("got %q and %v, want the first value and PreconditionsNotMet", got, err)
	}
}
