package memo_test

import (
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/memo"
)

func TestMemoryNeverChangesAResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := memo.Func(rapid.IntRange(0, 500).Draw(t, "budget"), strings.ToUpper)
		for _, s := range rapid.SliceOf(rapid.StringMatching(`[ab]{0,3}`)).Draw(t, "arguments") {
			if got := f(s); got != strings.ToUpper(s) {
				t.Fatalf("got %q for %q", got, s)
			}
		}
	})
}

func TestItRemembersWithinItsBudgetAlone(t *testing.T) {
	calls := 0
	f := memo.Func(1000, func(string) int { calls++; return calls })
	if f("a"); f("a") != 1 {
		t.Error("did not remember")
	}
	for i := range 1000 {
		f(strconv.Itoa(i))
	}
	if f("a") == 1 {
		t.Error("kept more than its budget")
	}
}

func TestGoingRoundMoreThanFitsStillFindsMost(t *testing.T) {
	const fits, arguments, rounds = 1000, 1100, 10
	calls := 0
	f := memo.Func(fits*260, func(string) bool { calls++; return true })
	for i := range arguments * rounds {
		f(strconv.Itoa(1000 + i%arguments))
	}
	if calls > arguments*rounds/2 {
		t.Errorf("%d of %d calls were not remembered", calls, arguments*rounds)
	}
}
