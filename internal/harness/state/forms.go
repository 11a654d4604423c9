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

// Forms returns value as it is and as programs commonly write it: quoted,
// escaped, encoded, or printed as a list of bytes.
func Forms(value string) []string {
	raw := []byte(value)
	quoted := strconv.Quote(value)
	asJSON, _ := json.Marshal(value) // A string always marshals.
	numbers := strings.Trim(fmt.Sprintf("%d", raw), "[]")
	forms := []string{value}
	for _, form := range []string{
		quoted[1 : len(quoted)-1],
		string(asJSON[1 : len(asJSON)-1]),
		url.QueryEscape(value),
		url.PathEscape(value),
		url.UserPassword("", value).String()[1:],
		base64.StdEncoding.EncodeToString(raw),
		base64.RawURLEncoding.EncodeToString(raw),
		hex.EncodeToString(raw),
		numbers,
		strings.ReplaceAll(numbers, " ", ","),
	} {
		if !slices.Contains(forms, form) {
			forms = append(forms, form)
		}
	}
	return forms
}
