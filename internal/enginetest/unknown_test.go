package enginetest

import (
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
)

func TestFieldsThatALaterReleaseRecordedSurviveEveryWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := secretkit.Secret{Name: w.name, Recreate: true, Data: []policy.Entry{
		policy.Rotating("password", w.password, policy.Triggers{Token: policy.Text("first")}),
	}}
	guest := secretkit.Keys{Name: w.name, Data: []policy.Entry{policy.Always("url", policy.Text("u"))}}
	ensureKeys := func() {
		_, err := w.EnsureKeys(ctx, w.owner, guest)
		must(t, err)
	}
	w.ensure(want)
	ensureKeys()
	w.edit(func(s *corev1.Secret) {
		s.Annotations["secretkit/record"] = strings.NewReplacer(
			`"v":1,`, `"v":1,"ofRecord":12345678901234567890,`,
			`"owner":{`, `"owner":{"ofOwner":"a",`,
			`"owns":true,`, `"owns":true,"ofShare":["b"],`,
			`"password":{`, `"password":{"ofKey":{"c":null},`,
			`"keys":{"url":{}`, `"ofGuest":false,"keys":{"url":{"ofGuestKey":0}`,
		).Replace(s.Annotations["secretkit/record"])
	})
	added := regexp.MustCompile(`"of[A-Z]\w+":(\{.*?\}|[^,}]+)`)
	all := []string{`"ofOwner":"a"`, `"ofKey":{"c":null}`, `"ofShare":["b"]`, `"ofGuestKey":0`, `"ofGuest":false`, `"ofRecord":12345678901234567890`}
	same(t, "writes at rest", 0, w.writesOf(func() { w.ensure(want); ensureKeys() }))

	for _, step := range []struct {
		name string
		do   func()
	}{
		{"a new label", func() { want.Ownership.Fixed.Labels = pairs{"a": "b"} }},
		{"a new key", func() { want.Data = append(want.Data, policy.Always("host", policy.Text("h"))) }},
		{"a rotation", func() { want.Data[0].When.Token = policy.Text("second") }},
		{"a guest's new key", func() { guest.Data = append(guest.Data, policy.Always("port", policy.Text("1"))); ensureKeys() }},
		{"a restore", w.restore},
		{"a renamed manager", func() { want.Ownership.Manager, want.Ownership.FormerManagers = "new", []string{""} }},
		{"a recreation", func() { want.Type = "example.com/other" }},
	} {
		if w.writesOf(func() { step.do(); w.ensure(want) }) == 0 {
			t.Fatalf("%s: nothing was written", step.name)
		}
		same(t, "after "+step.name, all, added.FindAllString(w.stored().Annotations["secretkit/record"], -1))
	}

	guest.Data = nil
	ensureKeys()
	if record := w.stored().Annotations["secretkit/record"]; strings.Contains(record, "guests") {
		t.Errorf("a guest with no keys is still listed: %s", record)
	}
}
