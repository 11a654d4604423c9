package state

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Forms returns value itself and its common encodings: quoted, escaped, base64, hex, and
// printed as a list of bytes.
func Forms(value string) []string {
	raw := []byte(value)
	quoted := escaped(value)
	asJSON, _ := json.Marshal(value) // A string always marshals.
	numbers := strings.Trim(fmt.Sprintf("%d", raw), "[]")
	forms := []string{value}
	for _, form := range []string{
		quoted,
		escaped(quoted), // as in a log line that contains an error
		string(asJSON[1 : len(asJSON)-1]),
		url.QueryEscape(value),
		url.PathEscape(value),
		url.UserPassword("", value).String()[1:],
		base64.StdEncoding.EncodeToString(raw),
		base64.RawURLEncoding.EncodeToString(raw),
		withinBase64(raw, 0), withinBase64(raw, 1), withinBase64(raw, 2),
		hex.EncodeToString(raw), fmt.Sprintf("%X", raw),
		numbers,
		strings.ReplaceAll(numbers, " ", ","),
	} {
		if form != "" && !slices.Contains(forms, form) {
			forms = append(forms, form)
		}
	}
	return forms
}

func escaped(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// withinBase64 returns a substring of the base64 encoding of any longer text that contains
// raw, such as "user:password", assuming that a three-byte group starts at raw[skip]. It
// returns "" if the substring is short enough to occur by chance.
func withinBase64(raw []byte, skip int) string {
	const fewestGroups = 2
	groups := (len(raw) - skip) / 3
	if groups < fewestGroups {
		return ""
	}
	return base64.StdEncoding.EncodeToString(raw[skip : skip+3*groups])
}
