package rule

import (
	"testing"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func TestValueOfASecretThatWasCollectedUnseenIsNotReplaced(t *testing.T) {
	id := state.ID{Kind: "Secret", Name: "auth"}
	stores := func(password string, newUID bool) trace.Entry {
		diff := []state.Difference{{Path: state.Path{ID: id, Field: "data.password"}, B: password, InB: true}}
		return trace.Entry{Fact: trace.Write{ID: id, ByOperator: true, Replaced: newUID, Diff: diff}}
	}
	for newUID, want := range map[bool]int{false: 1, true: 0} {
		if all, _ := replacements(&trace.Trace{Entries: []trace.Entry{stores("first", false), stores("second", newUID)}}); len(all) != want {
			t.Errorf("with a new UID %t: got %d replacements, want %d", newUID, len(all), want)
		}
	}
}
