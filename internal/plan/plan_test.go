package plan_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t rapid.TB, what string, want, got T) {
	t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(record.Record{}, "Version")); d != "" {
		t.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

// A spec is what a controller declares.
type spec struct {
	Host, Token, Team, Note, Manager string
	Extra, Staged, Retain            bool
}

var genSpec = rapid.Custom(func(t *rapid.T) spec {
	text, flag := rapid.SampledFrom([]string{"", "a", "b"}), rapid.Bool()
	return spec{
		text.Draw(t, "host"), text.Draw(t, "token"), text.Draw(t, "team"), text.Draw(t, "note"), text.Draw(t, "manager"),
		flag.Draw(t, "extra"), flag.Draw(t, "staged"), flag.Draw(t, "retain"),
	}
})

// A store holds one Secret, as text, and counts the values that were generated for it.
type store struct {
	t      rapid.TB
	owner  *corev1.ConfigMap
	secret *corev1.Secret
	made   int
}

func newStore(t rapid.TB) *store {
	return &store{t: t, owner: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "1"}}}
}

func (s *store) generate(context.Context, policy.Data) ([]byte, error) {
	s.made++
	return fmt.Append(nil, "value-", s.made), nil
}

func (s *store) declare(want spec) *plan.Owned {
	key := policy.Rotating("key", s.generate, policy.Triggers{Token: policy.Text(want.Token), MaxAge: time.Hour, Now: time.Unix(1e9, 0)})
	key.Staged = want.Staged
	entries := []policy.Entry{policy.Once("password", s.generate), key, policy.Always("host", policy.Text(want.Host))}
	if want.Extra {
		entries = append(entries, policy.Always("port", policy.Text("5432")))
	}
	fixed := metadata.Set{Labels: map[string]string{"team": want.Team}, Annotations: map[string]string{"note": want.Note}}
	owned, err := plan.NewOwned(plan.Values{Entries: entries}, own.Options{Fixed: fixed, Retain: want.Retain, Manager: want.Manager}, "", false)
	must(s.t, err)
	return &owned
}

// input has the answers to a planner's questions already.
func (s *store) input() plan.Input {
	kind := corev1.SchemeGroupVersion.WithKind("ConfigMap")
	in := plan.Input{Owner: own.Owner{Owner: record.OwnerOf(kind.GroupKind(), s.owner), Kind: kind, Object: s.owner}}
	in.LiveOwner = plan.Answer[metav1.PartialObjectMetadata]{Given: true, Object: &metav1.PartialObjectMetadata{ObjectMeta: s.owner.ObjectMeta}}
	in.Copy.Given = true
	secret := s.secret
	if secret == nil {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-app"}}
		in.NotFound = errors.New("not found")
	}
	var err error
	in.Stored, err = plan.Parse(secret)
	must(s.t, err)
	return in
}

func (s *store) plan(want spec, edit func(*plan.Input)) plan.Plan {
	s.t.Helper()
	in, before := s.input(), s.secret.DeepCopy()
	edit(&in)
	p, err := s.declare(want).Plan(context.Background(), in)
	must(s.t, err)
	same(s.t, "the Secret that was read", before, s.secret)
	return p
}

func (s *store) ensure(want spec) plan.Plan {
	s.t.Helper()
	p := s.plan(want, func(*plan.Input) {})
	if p.Next != nil {
		s.secret = p.Next.DeepCopy()
		s.secret.UID = "2"
	}
	return p
}

func preview(in *plan.Input) { in.Preview = true }

func TestPlanFromItsOwnResultWritesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newStore(t)
		for _, want := range rapid.SliceOfN(genSpec, 1, 4).Draw(t, "specs") {
			s.ensure(want)
			if p := s.ensure(want); p.Next != nil || p.Needs != 0 {
				t.Fatalf("the second plan needs %v of the owner, and changes %+v", p.Needs, p.Change)
			}
		}
	})
}

func TestParsedFormOfTheNextVersionIsThatOfItsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newStore(t)
		for _, want := range rapid.SliceOfN(genSpec, 1, 4).Draw(t, "specs") {
			if next := s.ensure(want).Next; next != nil {
				parsed := s.input().Stored
				same(t, "record", parsed.Record, next.Record)
				same(t, "origins", parsed.Origins, next.Origins)
			}
		}
	})
}

func TestPreviewForetellsAWriteAndGeneratesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newStore(t)
		for _, want := range rapid.SliceOfN(genSpec, 1, 4).Draw(t, "specs") {
			made := s.made
			foretold := s.plan(want, preview).Change.Operation
			same(t, "values generated", made, s.made)
			same(t, "operation", foretold, s.ensure(want).Change.Operation)
		}
	})
}

func TestWhatAChangeNeedsOfTheOwner(t *testing.T) {
	for situation, c := range map[string]struct {
		from, to spec
		want     own.Need
	}{
		"nothing changes":            {},
		"a key is added":             {to: spec{Extra: true}},
		"a label is set":             {to: spec{Team: "a"}},
		"a key is removed":           {from: spec{Extra: true}, want: own.SameSpec},
		"a value is replaced":        {to: spec{Host: "a"}, want: own.SameSpec},
		"an annotation is set":       {to: spec{Note: "a"}, want: own.SameSpec},
		"another manager joins":      {to: spec{Manager: "a"}, want: own.SameVersion},
		"the Secret is retained":     {to: spec{Retain: true}, want: own.SameSpec},
		"it is no longer retained":   {from: spec{Retain: true}, want: own.Alive | own.SameVersion},
		"a token asks for a new key": {to: spec{Token: "a"}, want: own.SameVersion},
	} {
		s := newStore(t)
		same(t, "a create", own.Alive|own.SameVersion, s.ensure(c.from).Needs)
		same(t, situation, c.want, s.ensure(c.to).Needs)
	}
}

func TestEndOfAStageNeedsTheOwnersSpec(t *testing.T) {
	s, rotated := newStore(t), spec{Staged: true, Token: "a"}
	s.ensure(spec{Staged: true})
	same(t, "stages", map[string]policy.Stage{"key": policy.Proposed}, s.ensure(rotated).Change.Stages)
	for _, abandon := range []bool{false, true} {
		p := s.plan(rotated, func(in *plan.Input) { in.End = &decide.StageEnd{Key: "key", Abandon: abandon} })
		same(t, "needs", own.SameSpec, p.Needs)
	}
}

func TestPlannerAsksBeforeItGenerates(t *testing.T) {
	s := newStore(t)
	for question, unanswer := range map[error]func(*plan.Input){
		plan.ErrAskCopy:  func(in *plan.Input) { in.Copy.Given = false },
		plan.ErrAskOwner: func(in *plan.Input) { in.LiveOwner.Given = false },
	} {
		in := s.input()
		unanswer(&in)
		if _, err := s.declare(spec{}).Plan(t.Context(), in); !errors.Is(err, question) || s.made > 0 {
			t.Errorf("got %v after %d generated values, want %v", err, s.made, question)
		}
	}
}
