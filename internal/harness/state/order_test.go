package state_test

import (
	"encoding/pem"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestOrderOfABundleCountsOnlyForCertificatesThatEveryRunHas(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	newCA := func() string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(text(r, letters, 100))}))
	}
	users := []string{newCA(), newCA()}
	sorted := func(cas ...string) string { return strings.Join(slices.Sorted(slices.Values(cas)), "") }
	for name, tc := range map[string]struct {
		bundle   func(current, next string) string
		unsteady bool
	}{
		"two new CAs, sorted":                   {func(current, next string) string { return sorted(current, next) }, false},
		"sorted with the user's and a lost one": {func(current, _ string) string { return sorted(current, newCA(), users[0], users[1]) }, false},
		"the user's CAs in map order": {func(current, _ string) string {
			i := r.IntN(2)
			return current + users[i] + users[1-i]
		}, true},
	} {
		diff := unsteady(runsOf(func(int) fields {
			current, next := newCA(), newCA()
			return fields{"data.ca.crt": current, "data.ca.crt.next": next, "data.bundle": tc.bundle(current, next)}
		}))
		if (len(diff) > 0) != tc.unsteady {
			t.Errorf("%s: found %v", name, diff)
		}
	}
}
