package render_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

type templates = map[string]string

// reconcile stores what an operator with this password and these templates would store.
func reconcile(stored *policy.Stored, password string, spec templates) error {
	own := []policy.Entry{
		policy.Always("password", policy.Text(password)),
		{Key: "admin", Update: policy.Replace, Value: policy.Text(marker), Previous: "old-admin"},
		{Staged: true, Update: policy.Replace, Group: policy.Group{
			Keys: []string{"ca.key"},
			Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
				return policy.Data{"ca.key": []byte(marker)}, nil
			},
		}},
	}
	decision, err := policy.Decide(context.Background(), *stored, render.AppendTemplates(own, spec, "password"))
	if decision.Data != nil {
		stored.Data, stored.State = decision.Data, decision.State
	}
	return err
}

func storedAfter(t rapid.TB, password string, specs ...templates) *policy.Stored {
	t.Helper()
	stored := new(policy.Stored)
	for _, spec := range specs {
		if err := reconcile(stored, password, spec); err != nil {
			t.Fatal(err)
		}
	}
	return stored
}

func wantStored(t rapid.TB, stored *policy.Stored, want templates) {
	t.Helper()
	got := templates{}
	for key, value := range stored.Data {
		got[key] = string(value)
	}
	want["admin"], want["ca.key"] = marker, marker
	if d := cmp.Diff(want, got); d != "" {
		t.Errorf("data (-want +got):\n%s", d)
	}
}

func TestEditedTemplatesMatchFreshOnes(t *testing.T) {
	keys := rapid.SampledFrom([]string{"a", "b.c", ".env", "invalid-template"})
	spec := rapid.MapOf(keys, rapid.SampledFrom([]string{"", "text", "{{ .password }}", "{{ .password | b64enc }}"}))
	rapid.Check(t, func(t *rapid.T) {
		old, next := spec.Draw(t, "old"), spec.Draw(t, "next")
		edited := storedAfter(t, "one", old)
		if rapid.Bool().Draw(t, "by way of a mistake") && reconcile(edited, "two", templates{keys.Draw(t, "key"): "{{"}) == nil {
			t.Fatal("the mistake is not reported")
		}
		if err := reconcile(edited, "three", next); err != nil {
			t.Fatal(err)
		}
		if d := cmp.Diff(storedAfter(t, "three", next).Data, edited.Data); d != "" {
			t.Fatalf("data (-fresh +edited):\n%s", d)
		}
	})
}

func TestAMistakeInATemplateHoldsOnlyItsOwnKey(t *testing.T) {
	for _, c := range []struct{ name, key, text, says string }{
		{"a stored template breaks", "m", "{{ .pasword }}", `key "m": render.AppendTemplates: line 1, column 4: this key is not offered`},
		{"a new one is broken", "a", "{{", `key "a": render.AppendTemplates: line 1, column 1`},
		{"it reads a key that is not offered", "a", "{{ .admin }}", "not offered"},
		{"it reads another template", "zz", "{{ .z }}", "not offered"},
		{"a stored one fails as it is rendered", "m", `{{ quote "\xff" }}`, "UTF-8"},
		{"it takes an offered key", "password", "mine", `the key "password": the operator writes that key`},
		{"it takes a hidden key", "admin", "mine", "the operator writes that key"},
		{"it takes a Previous key", "old-admin", "mine", "the operator writes that key"},
		{"it takes a key of a group", "ca.key", "mine", "the operator writes that key"},
		{"it takes a stage key", "ca.key.next", "mine", "reserved for rotations"},
		{"its key has a space", "my url", "", "ASCII letters"},
		{"its key is empty", "", "", "1 to 253"},
		{"its key is too long", strings.Repeat("k", 254), "", "1 to 253"},
		{"its key starts with two dots", "..data", "", "start with two"},
	} {
		t.Run(c.name, func(t *testing.T) {
			spec := templates{"m": "m={{ .password }}", "z": "z={{ .password }}"}
			stored := storedAfter(t, "old-pw", spec)
			spec[c.key] = c.text
			wantRefusal(t, reconcile(stored, "new-pw", spec), c.says)
			want := templates{"password": "new-pw", "m": "m=new-pw", "z": "z=new-pw"}
			if c.key == "m" {
				want["m"] = "m=old-pw"
			}
			wantStored(t, stored, want)

			empty := new(policy.Stored)
			wantRefusal(t, reconcile(empty, "new-pw", spec), c.says)
			if empty.Data != nil {
				t.Errorf("a new Secret gets %v", empty.Data)
			}
		})
	}
}

func TestARenamedTemplateKeepsItsOldKeyUntilTheNewOneWorks(t *testing.T) {
	stored := storedAfter(t, "pw", templates{"old": "text"})
	for _, spec := range []templates{{"new": "{{"}, {"new key": "text"}, {"invalid-template": "{{", "new key": "text"}} {
		wantRefusal(t, reconcile(stored, "pw", spec))
		wantStored(t, stored, templates{"password": "pw", "old": "text"})
	}
}

func TestTemplatesShareTheirLimits(t *testing.T) {
	large := strings.Repeat("p", 100<<10)
	spec := templates{"a": "{{ .password }}", "b": "{{ .password }}", "c": "{{ .password }}"}
	stored := storedAfter(t, "pw", spec)
	wantRefusal(t, reconcile(stored, large, spec), `key "c"`, "256 KiB")
	wantStored(t, stored, templates{"password": large, "a": large, "b": large, "c": "pw"})

	many := templates{}
	for i := range 64 {
		many[fmt.Sprint("k", i)] = ""
	}
	stored = storedAfter(t, "old-pw", many)
	before := len(stored.Data)
	many["z"] = ""
	wantRefusal(t, reconcile(stored, "new-pw", many), "there are 65 templates, and the limit is 64")
	if len(stored.Data) != before || string(stored.Data["password"]) != "new-pw" {
		t.Errorf("the password is not updated, or the keys have changed: %v", stored.Data)
	}
}

func TestAppendTemplatesSortsKeysAndCopiesEntries(t *testing.T) {
	own := append(make([]policy.Entry, 0, 8), policy.Always("own", policy.Text("")))
	var keys []string
	for _, e := range render.AppendTemplates(own, templates{"c": "", "b": "", "a": "{{", "d": ""}) {
		keys = append(keys, e.Key)
	}
	if want := []string{"own", "b", "c", "d", "a"}; !slices.Equal(keys, want) {
		t.Errorf("the keys are %q, want %q", keys, want)
	}
	if own[:2][1].Key != "" {
		t.Error("the caller's array is modified")
	}
}

func TestATemplateReplacesNoValueThatItDidNotWrite(t *testing.T) {
	withOthers := func() *policy.Stored {
		d, err := policy.Decide(t.Context(), policy.Stored{}, []policy.Entry{{Key: "undeclared", Value: policy.Text("kept")}})
		if err != nil {
			t.Fatal(err)
		}
		d.Data["foreign"] = []byte("theirs")
		return &policy.Stored{Data: d.Data, State: d.State}
	}
	for _, spec := range []templates{{"undeclared": "mine"}, {"undeclared": "kept"}, {"foreign": "mine"}} {
		stored := withOthers()
		for key := range spec {
			wantRefusal(t, reconcile(stored, "pw", templates{key: "{{"}))
		}
		for _, password := range []string{"pw", "new-pw"} {
			if err := reconcile(stored, password, spec); err == nil || !strings.Contains(err.Error(), "something else has stored") {
				t.Errorf("%v: got the error %v", spec, err)
			}
		}
		if err := reconcile(stored, "new-pw", nil); err != nil {
			t.Fatal(err)
		}
		wantStored(t, stored, templates{"password": "new-pw", "undeclared": "kept", "foreign": "theirs"})
	}

	adopted := withOthers()
	for _, password := range []string{"theirs", "new-pw"} {
		if err := reconcile(adopted, password, templates{"foreign": "{{ .password }}"}); err != nil {
			t.Fatal(err)
		}
	}
	wantStored(t, adopted, templates{"password": "new-pw", "undeclared": "kept", "foreign": "new-pw"})
}
