package rule

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// misreadPasswords finds a password that a consumer of a URI or a settings file does not get back.
var misreadPasswords = &Check{
	Trials: []schedule.Op{schedule.Punctuate}, When: isUndisturbed, Final: true, Find: findMisread,
	Advice: "The text is put together by concatenation, or with the escapes of another format. Use the format's own encoder, such as url.UserPassword or json.Marshal.",
}

func findMisread(c *Case) (found []Finding) {
	t := c.Trace
	passwords, objects := c.passwords(t, historyOf(t)), made(t)
	check := func(p state.Path, name, text string) {
		for _, v := range passwords {
			if format := content.Misread(name, text, v.Text); format != "" {
				key, _ := v.DataKey()
				found = append(found, c.finding(t, p, fmt.Sprintf("whoever reads %q in %s as %s does not get the value of %q in %s", name, p.ID, format, key, v.ID)))
				return
			}
		}
	}
	for _, obj := range t.Final {
		for p, text := range obj.Data() {
			if v := t.Values().Find(p, text); v != nil && !v.Given {
				check(p, strings.TrimPrefix(p.Field, "data."), text)
			}
		}
		if runsPods(obj.ID) && objects.Has(obj.ID) {
			expand(t, obj, check)
		}
	}
	return found
}

var variable = regexp.MustCompile(`\$\(\w+\)`)

// expand calls use with each variable of a pod template that includes others, as the kubelet expands it.
func expand(t *trace.Trace, obj state.Object, use func(p state.Path, name, text string)) {
	var pairs []string
	for _, ref := range trace.References(obj) {
		if entry, ok := strings.CutSuffix(ref.Field, ".valueFrom.secretKeyRef.name"); ok && len(ref.Keys) == 1 {
			pairs = append(pairs, "$("+obj.Fields[entry+".name"]+")", t.World().Objects[ref.Secret]["data."+ref.Keys[0]])
		}
	}
	for _, p := range fieldsOf(obj) {
		if entry, ok := strings.CutSuffix(p.Field, ".value"); ok && variable.MatchString(obj.Fields[p.Field]) {
			use(p, obj.Fields[entry+".name"], strings.NewReplacer(pairs...).Replace(obj.Fields[p.Field]))
		}
	}
}

// malformedValues finds a value that is of no use to any consumer.
var malformedValues = &Check{
	Trials: []schedule.Op{schedule.Punctuate, schedule.DeleteOutput, schedule.Upgrade}, When: isUndisturbed, Final: true,
	Find: func(c *Case) []Finding { return c.malformed(c.Trace) },
	Exemptions: []Exemption{
		notFinished,
		{Name: "as-supplied", Reason: "The user has supplied the value in that form."},
		{Name: "placeholder", Reason: "Every value of the Secret is empty. Someone else may be meant to fill it."},
	},
}

func (c *Case) malformed(t *trace.Trace) (found []Finding) {
	h := historyOf(t)
	for _, obj := range made(t) {
		for p, text := range obj.Data() {
			what, advice := c.malformation(t, h, obj, p)
			if what == "" {
				continue
			}
			f := c.finding(t, p, fmt.Sprintf("%q in %s %s", strings.TrimPrefix(p.Field, "data."), p.ID, what))
			f.Advice = advice
			switch {
			case len(h.keysOf(p.ID)) > 1 && isPlaceholder(obj):
				f.excuse = "placeholder"
			case isSupplied(t, p, text):
				f.excuse = "as-supplied"
			}
			found = append(found, f)
		}
	}
	return found
}

// isSupplied reports whether the user has written text under the same key, and in a Secret of the same type.
func isSupplied(t *trace.Trace, p state.Path, text string) bool {
	for _, input := range trace.All[trace.Input](t) {
		isTyped := input.Fields["type"] != "" && input.Fields["type"] != t.Final.Get(p.ID).Fields["type"]
		if value, ok := input.Fields[p.Field]; ok && value == text && !isTyped {
			return true
		}
	}
	return false
}

// malformation says what is wrong with the value at p, and the usual cause.
func (c *Case) malformation(t *trace.Trace, h history, obj state.Object, p state.Path) (what, advice string) {
	key, text := strings.TrimPrefix(p.Field, "data."), obj.Fields[p.Field]
	decoded, _ := base64.StdEncoding.DecodeString(text) // Most values are no base64, and then match nothing.
	isEncoded := func(v *trace.Value) bool { return v.Field == p.Field && v.Text == string(decoded) }
	switch {
	case text == "" && isSample(c) && guess.Required(key):
		return "is empty", "A field that the sample leaves out is used without a default, or the value is set after the Secret is built."
	case content.Garbage(text) != "" && !content.IsKeystore(text) && !strings.Contains(text, "{{"): // A template may mention it.
		return "has " + content.Garbage(text), "A value is used as a format, is missing from a template's data, or is joined to another without care."
	case slices.ContainsFunc(t.Values().All, isEncoded), strings.HasPrefix(string(decoded), "-----BEGIN ") && guess.PEMKey(key):
		return "is encoded in base64 twice", "The client library encodes a Secret's data itself. Give it the plain bytes."
	case key == corev1.DockerConfigJsonKey && obj.Fields["type"] == string(corev1.SecretTypeOpaque):
		return "is ignored by the kubelet, since the Secret's type is Opaque", "The type is not set, or is lost in a copy."
	case content.IsKeystore(text) && isLocked(h, p):
		return "is a keystore that its password does not open", "The keystore is made with another password than the stored one, or only when it is absent. " +
			"Open it in every reconcile, and make it again if that fails."
	}
	return "", ""
}

// isLocked reports whether no stored value opens the keystore at p, although one is meant to: it
// is beside the keystore and named so, or its earlier value opens it.
func isLocked(h history, p state.Path) bool {
	opens := func(text string) bool { return len(text) <= longestPassword && content.Opens(h.now[p], text) }
	meant := slices.ContainsFunc(h.keysOf(p.ID), func(q state.Path) bool { return guess.KeystorePassword(q.Field) }) ||
		slices.ContainsFunc(h.replaced, func(old superseded) bool {
			return old.beside[p] == h.now[p] && h.now[old.Path] != "" && opens(old.text)
		})
	for _, text := range h.now {
		meant = meant && !opens(text) && !opens(strings.TrimSpace(text))
	}
	return meant && !opens("") && !opens("changeit")
}
