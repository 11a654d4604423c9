//go:build unix && gallery

package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/secretkit/secretkit/internal/harness/process"
)

func TestAnOperatorInJavaScript(t *testing.T) {
	for bug, want := range map[bool][]string{false: nil, true: {"stable:Secret/<owner>-login:data.password"}} {
		t.Run(fmt.Sprint("bug=", bug), func(t *testing.T) {
			t.Parallel()
			e := secretcheck(t, process.Launch, javaScript(t, bug)...)
			if s, ids := e.summary(t); !slices.Equal(ids, want) || s.Error != "" || e.code != len(want) {
				t.Errorf("exit code %d and findings %q, want %q:\n%s", e.code, ids, want, e.stderr)
			}
		})
	}
}
