package snapshot_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/outcome"
)

func TestManifestsDecodeAlikeHoweverTheyAreSaved(t *testing.T) {
	const (
		ja, jb = `{"apiVersion":"v1","kind":"A","size":9007199254740993}`, `{"kind": "B", "apiVersion": "v1"}`
		ya, yb = "apiVersion: v1\nkind: A\nsize: 9007199254740993\n", "apiVersion: v1\nkind: B"
	)
	want := []map[string]any{{"apiVersion": "v1", "kind": "A", "size": int64(9007199254740993)}, {"apiVersion": "v1", "kind": "B"}}
	for name, text := range map[string]string{
		"a JSON stream":                ja + "\n" + jb,
		"a JSON array":                 " [\n\t" + ja + ",\n\t" + jb + "]\n",
		"a List":                       `{"apiVersion":"v1","kind":"List","items":[` + ja + "," + jb + "]}",
		"JSON between markers":         ja + "\n---\n" + jb,
		"YAML":                         ya + "---\n" + yb,
		"YAML from Helm":               "---\n# Source: a.yaml\n" + ya + "---\n# empty\n\n--- # b\n" + yb + "\n---\n",
		"YAML saved on Windows":        "\ufeff" + strings.ReplaceAll(ya+"---\n"+yb+"\n", "\n", "\r\n"),
		"CR line endings":              strings.ReplaceAll(ya+"---\n"+yb+"\n", "\n", "\r"),
		"JSON, CR and a marker":        ja + "\r---\r" + jb,
		"a last line of 4,096 bytes":   ya + "---\n" + yb + strings.Repeat(" ", 4096-len("kind: B")),
		"a comment on the marker":      "---# a\n" + ya + "---# b\n" + yb,
		"an appended file with a mark": ya + "---\n\ufeff# b\n" + yb,
		"the end of a document":        ya + "...\n---\n" + yb,
		"empty Lists":                  ja + `{"apiVersion":"v1","kind":"List","items":null} {"kind":"List"} {"kind":"SecretList","items":null}` + jb,
		"YAML with an alias":           "- {apiVersion: &v v1, kind: A, size: 9007199254740993}\n- {apiVersion: *v, kind: B}",
	} {
		objects, err := valueOf(t, text).Objects()
		var got []map[string]any
		for _, obj := range objects {
			got = append(got, obj.DeepCopy().Object)
		}
		if d := cmp.Diff(want, got); err != nil || d != "" {
			t.Errorf("%s: error %v (-want +got):\n%s", name, err, d)
		}
	}
}

func TestBadManifestsAreRefusedUnquoted(t *testing.T) {
	const good = `{"apiVersion":"v1","kind":"A"}`
	laughs := "a0: &a0 [x, x]\n"
	for i := range 40 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	const separators = "holds a document with more than 500,000 of the characters , : - ? [ { and #; split it into several"
	const values = "holds more than 1,000,000 keys and values; split it across keys"
	zeros := "[" + strings.Repeat("0,", 400_000) + "0]"
	const expands = "holds YAML whose aliases expand too far, or that is nested too deeply"
	for name, c := range map[string]struct{ text, want string }{
		"an unquoted string":       {`{"a": ` + marker + `}`, "holds bad JSON near byte 7, on line 1: invalid character looking for beginning of value"},
		"cut short":                {`{"a": "` + marker, "holds truncated JSON"},
		"text after an object":     {good + marker, "holds bad JSON near byte 31, on line 1: invalid character looking for beginning of value"},
		"a number out of range":    {`{"a": 1e999}`, "holds bad JSON in document 1, on line 1: a number is out of range"},
		"bad indentation":          {"a: 1\nb: 2\n  c: " + marker, "holds bad YAML near line 3: mapping values are not allowed in this context"},
		"an unknown alias":         {"a: *" + marker, "holds bad YAML in document 1: an alias has no anchor; put a value that starts with * in quotes"},
		"a wrong tag":              {"a: !!int " + marker, "holds bad YAML on line 1: the value does not fit its tag, or JSON cannot hold it; put it in quotes"},
		"a password":               {marker, "has a plain value in place of manifest 1"},
		"no kind":                  {good + `{"apiVersion":"` + marker + `"}`, "has no apiVersion or no kind in manifest 2"},
		"items that are no list":   {`{"apiVersion":"v1","kind":"List","items":{}}`, "has no apiVersion or no kind in manifest 1"},
		"binary":                   {"\x80" + marker, "is not UTF-8 text on line 1; save it as UTF-8"},
		"gzip":                     {packed(good), "is still gzip; ReadOptions.Gunzip unpacks one layer"},
		"aliases of aliases":       {laughs, expands},
		"two files joined":         {"apiVersion: v1\nkind: A\nkind: " + marker, "has a second apiVersion or kind in one document, on line 3; put --- between manifests"},
		"a manifest after the end": {"apiVersion: v1\nkind: A\n...\nkind: " + marker, "holds bad YAML near line 3: did not find expected <document start>"},
		"aliases behind ---#":      {"null\n---#\n[&a " + strings.Repeat("x", 500_000) + strings.Repeat(",*a", 20_000) + "]", expands},
		"a JSON list of zeros":     {"[" + strings.Repeat("0,", 5_000_000) + "0]", separators},
		"a YAML list of zeros":     {strings.Repeat("- 0\n", 2_500_000), separators},
		"many comments":            {strings.Repeat("#\n\n", 3_000_000), separators},
		"many JSON documents":      {strings.Repeat(zeros, 3), values},
		"aliases to small maps":    {"# " + strings.Repeat("x", 2<<20) + "\na: &a [" + strings.Repeat("{a},", 1000) + "]\nb: [" + strings.Repeat("*a,", 100_000) + "]", values},
		"an alias within itself":   {"a: &a [*a]", expands},
		"a long string repeated":   {"a: &a " + strings.Repeat("x", 500_000) + "\nb: [" + strings.Repeat("*a,", 2000) + "]", expands},
	} {
		if testing.Short() && len(c.text) > 1<<20 {
			continue
		}
		objects, err := valueOf(t, c.text).Objects()
		if objects != nil || reasonOf(err) != outcome.ReasonPreconditionsNotMet || err.Error() != `secret shop/db: key "k" `+c.want {
			t.Errorf("%s: error = %v, want %s", name, err, c.want)
		}
		if syntax := (*json.SyntaxError)(nil); errors.As(err, &syntax) {
			t.Errorf("%s: the parser's own error can be unwrapped", name)
		}
	}
}

func TestABlockOfTextAtTheEndKeepsItsLineBreak(t *testing.T) {
	for _, end := range []string{"", "\n", "\r\n"} {
		objects, err := valueOf(t, "apiVersion: v1\nkind: A\ntext: |+\n  a"+end).Objects()
		if err != nil || objects[0].Object["text"] != "a\n" {
			t.Errorf("ending in %q: got %v, error %v", end, objects, err)
		}
	}
}

func TestAResourceNamedLikeAListIsAManifest(t *testing.T) {
	objects, err := valueOf(t, "apiVersion: example.com/v1\nkind: AllowList\nmetadata: {name: a}\nitems:\n").Objects()
	if err != nil || len(objects) != 1 {
		t.Errorf("got %d manifests, error %v", len(objects), err)
	}
}

// Users store digests of the objects, so each value must be the one that kubectl's reader gives.
func TestYAMLDecodesAsInKubectl(t *testing.T) {
	scalars := rapid.SampledFrom(strings.Fields(`a "a" y no On oN ~ null Null true FALSE 0 -7 +7 0777 0o17 089 0x1F 0b101 -0b1 1_000 1:30
		9223372036854775807 9223372036854775808 99999999999999999999 1.0 1.50 .5 -0.0 1e3 1e21 1E-7 1e999 .inf -.Inf .nan 2001-12-14
		2001-12-14T21:59:43.10-05:00 'no' "\u00e9<" = << *map *text`))
	tags := rapid.SampledFrom([]string{"", "", "", "", "", "", "", "", "!!str ", "!!int ", "!!float ", "!!bool ", "!!null ", "!!binary ", "!!timestamp ", "!own "})
	var node func(t *rapid.T, depth int) string
	node = func(t *rapid.T, depth int) string {
		shape := rapid.IntRange(0, min(depth, 3)).Draw(t, "shape")
		if shape == 0 {
			return tags.Draw(t, "tag") + scalars.Draw(t, "scalar")
		}
		parts := make([]string, rapid.IntRange(0, 2).Draw(t, "size"))
		for i := range parts {
			parts[i] = node(t, depth-1)
		}
		switch shape {
		case 1:
			return "[" + strings.Join(parts, " , ") + " ]"
		case 2: // One key only: kubectl leaves it to map order whether 1 or "1" wins.
			return "{" + node(t, 0) + " : [" + strings.Join(parts, " , ") + " ] }"
		}
		merged := rapid.SampledFrom([]string{"*map", "[*map, {a: 3, c: 4}]", "[]", "{b: 5}", "*text"}).Draw(t, "merged")
		return "{a: 0, <<: " + merged + " , b: " + node(t, depth-1) + " }"
	}
	rapid.Check(t, func(t *rapid.T) {
		text := "apiVersion: v1\nkind: A\nmap: &map {a: 1, b: 2}\ntext: &text x\nvalue: " + node(t, 4) + "\n"
		var want map[string]any
		refusal := utilyaml.Unmarshal([]byte(text), &want)
		objects, err := valueOf(t, text).Objects()
		if (err != nil) != (refusal != nil) {
			t.Fatalf("%serror %v, and kubectl's is %v", text, err, refusal)
		}
		if err == nil {
			if d := cmp.Diff(want, objects[0].Object); d != "" {
				t.Fatalf("%s(-kubectl +got):\n%s", text, d)
			}
		}
	})
}

func TestNoDamageMakesAnErrorQuoteContent(t *testing.T) {
	pieces := []string{marker, "kind: ", "apiVersion: v1\n", "{", "}", "[", "]", `"`, ": ", ",", "\n", "\n---\n", "\t", "&", "*", "!!", "!!int ", "? ", "- ", "<<: ", "%", "\\"}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
		_, err := valueOf(t, text).Objects()
		for ; err != nil; err = errors.Unwrap(err) {
			if strings.Contains(err.Error(), marker[:4]) {
				t.Fatal(err)
			}
		}
	})
}
