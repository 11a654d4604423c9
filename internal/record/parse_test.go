package record

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/decide"
)

func drawRecord(t *rapid.T, text *rapid.Generator[string]) string {
	field := func() string { return text.Draw(t, "field") }
	r := Record{Namespace: field(), Name: field(), VersionOf: field(), Salt: bytes.Repeat([]byte{0xfb}, SaltSize)}
	if rapid.Bool().Draw(t, "owned") {
		r.Owner = Owner{field(), "App", field(), "db", types.UID("uid" + field())}
	}
	share := With(nil, field(), Share{Keys: decide.State{field(): {Declared: decide.Declared{Token: field()}}}})
	if rapid.Bool().Draw(t, "guest") {
		r.KeysOnly = share
	} else {
		r.Managers = share
	}
	if rapid.Bool().Draw(t, "applied") {
		r.Applied.Labels = []string{field()}
	}
	var obj metav1.ObjectMeta
	if err := Write(&obj, r); err != nil {
		t.Fatal(err)
	}
	return obj.Annotations[Annotation]
}

func TestWhatWriteGivesTakesTheShortCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := drawRecord(t, rapid.StringMatching(`[a.-]{0,2}`))
		if _, ok := parseFast(text); !ok {
			t.Fatalf("%s is decoded in full", text)
		}
	})
}

func TestTheShortCutReadsWhatTheDecoderReads(t *testing.T) {
	damage := rapid.SampledFrom([]string{"", "", `"`, `\`, ",", "}", " ", "\n", "\xff", `"v":2,`, `"name":"x",`, `"Managers":{},`, `"more":1,`})
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			text := drawRecord(t, rapid.SampledFrom([]string{"", "a", "b", "c.d", `"`, "é", "<"}))
			at := rapid.IntRange(0, len(text)).Draw(t, "at")
			text = text[:at] + damage.Draw(t, "damage") + text[min(len(text), at+rapid.IntRange(0, 1).Draw(t, "cut")):]
			want, refusal := parse(text)
			got, err := Read(&metav1.ObjectMeta{Annotations: map[string]string{Annotation: text}})
			if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" || (err == nil) != (refusal == nil) {
				t.Fatalf("%s: error %v, want %v\n%s", text, err, refusal, d)
			}
		}
	})
}
