//go:build unix

package main

import (
	"slices"
	"testing"
)

func TestABinaryMeetsARealClustersSurroundings(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ flags, operator, want []string }{
		"a JWT that is issued once":  {nil, []string{"--token=once"}, []string{"renews:Secret/<owner>-login:data.token"}},
		"a JWT that is renewed":      {nil, []string{"--token=renewed"}, nil},
		"a role that lacks a verb":   {[]string{"testdata/role.yaml"}, nil, []string{"permitted:secrets:update"}},
		"a password under a new key": {[]string{"--previous=sh"}, nil, []string{"upgrades:Secret/<owner>-login:data.passwd"}},
	} {
		t.Run(name, func(t *testing.T) {
			long(t)
			e := simulated(t, append(tc.flags, "--json", "--schedules=4"), tc.operator...)
			if _, ids := e.summary(t); !slices.Equal(ids, tc.want) {
				t.Errorf("found %q, want %q:\n%s", ids, tc.want, e.stderr)
			}
		})
	}
}
