package secrettest

import (
	"strings"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/input"
)

// metadataKeys is short, so that an edit often changes or removes an existing key.
var metadataKeys = []string{
	"team", "tier", "example.com/team", "example.com/cost-centre", "example.org/env",
	"app.kubernetes.io/part-of", "example.com/" + strings.Repeat("k", 63),
}

// Labels generates up to three valid labels, or nil. The keys come from a short list,
// mostly under example.com/, so that two results often share a key.
func Labels() *rapid.Generator[map[string]string] {
	return metadata(rapid.OneOf(
		rapid.SampledFrom([]string{"a", "b", "", "true", "0", "v1.2_3-X", strings.Repeat("v", 63)}),
		rapid.StringMatching(`[a-z0-9]([-_.A-Za-z0-9]{0,10}[a-z0-9])?`),
	))
}

// Annotations generates up to three valid annotations, or nil, with the same keys as
// [Labels]. The values may contain JSON, quotes, line breaks and any Unicode.
func Annotations() *rapid.Generator[map[string]string] {
	return metadata(rapid.OneOf(
		rapid.SampledFrom([]string{"a", "b", "", "R&D, \"east\"", `{"a":[1,null]}`, "two\nlines\n", " padded ", "größe ✓"}),
		rapid.StringN(0, 20, -1),
	))
}

func metadata(values *rapid.Generator[string]) *rapid.Generator[map[string]string] {
	return rapid.Map(rapid.MapOfN(rapid.SampledFrom(metadataKeys), values, 0, 3), func(m map[string]string) map[string]string {
		if len(m) == 0 {
			return nil
		}
		return m
	})
}

// Names generates names that are valid for most kinds and have at most longest
// characters, often exactly that many. A name is a DNS label that starts with a
// letter, or a DNS subdomain if it has more than 63 characters. Names clamps longest
// to the range from 1 to 253.
func Names(longest int) *rapid.Generator[string] {
	longest = min(max(longest, 1), 253)
	return rapid.Custom(func(t *rapid.T) string {
		name := rapid.StringMatching(`[a-z][-a-z0-9]{0,11}`).Draw(t, "name")
		if rapid.IntRange(0, 3).Draw(t, "long") == 3 {
			name += strings.Repeat("n", longest)
		}
		chars := []byte(name[:min(len(name), longest)])
		for i := 63; i < len(chars)-1; i += 63 {
			chars[i] = '.'
		}
		if last := len(chars) - 1; chars[last] == '-' {
			chars[last] = '0'
		}
		return string(chars)
	})
}

// Passwords generates passwords with characters that break quoting in config files,
// shells and URIs, including line breaks. Each password is valid UTF-8 without NUL,
// and contains a sequence of letters and digits that [NoLeak] can recognise.
func Passwords() *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		pieces := rapid.SampledFrom(input.Awkward)
		return strings.Join(rapid.SliceOfN(pieces, 0, 2).Draw(t, "start"), "") +
			"Pw7" + rapid.StringMatching(`[a-z]{2}[0-9]{2}[A-Z]{2}`).Draw(t, "middle") +
			strings.Join(rapid.SliceOfN(pieces, 1, 3).Draw(t, "end"), "")
	})
}
