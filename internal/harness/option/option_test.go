package option_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/option"
)

func asFlag(name, value string) string { return strings.TrimSpace("--" + name + " " + value) }

func TestSpellReplacesEachOptionAndNothingElse(t *testing.T) {
	flags := [][2]string{
		{option.Manifests, "--manifests"}, {option.Stable, "--stable"}, {option.Public, "--public"}, {option.Retained, "--retained"},
		{option.Never("roll-out"), "--never roll-out"}, {option.Skip("no-leak"), "--skip no-leak"},
	}
	rapid.Check(t, func(t *rapid.T) {
		var text, want string
		for _, flag := range rapid.SliceOf(rapid.SampledFrom(flags)).Draw(t, "options") {
			around := rapid.StringMatching(`[^⟦]{0,10}`).Draw(t, "text")
			text += around + flag[0] + around
			want += around + flag[1] + around
		}
		if got := option.Spell(text, asFlag); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestSpellErrorKeepsTheCause(t *testing.T) {
	err := option.SpellError(fmt.Errorf("%s: %w", option.Manifests, fs.ErrNotExist), asFlag)
	if err.Error() != "--manifests: file does not exist" || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %q, with the cause %v", err, errors.Unwrap(err))
	}
	if err := option.SpellError(nil, asFlag); err != nil {
		t.Errorf("got %v for no error", err)
	}
}
