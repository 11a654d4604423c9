package state

import (
	"maps"
	"slices"
	"testing"
)

func TestOnlyAnnotationsWithJSONAndATimeAreLogs(t *testing.T) {
	const log = `[{"at":"2030-01-02T03:04:05Z","why":"edited"}]`
	s := State{{Fields: map[string]string{
		"annotations.history":                          log,
		"spec.template.metadata.annotations.history":   log,
		"annotations.settings":                         `{"port":1}`,
		"data.settings.json":                           log,
		"spec.template.metadata.annotations.restarted": "2030-01-02T03:04:05Z",
	}}}
	got := slices.Sorted(maps.Keys(s.WithoutLogs()[0].Fields))
	if !slices.Equal(got, []string{"annotations.settings", "data.settings.json", "spec.template.metadata.annotations.restarted"}) || len(s[0].Fields) != 5 {
		t.Errorf("%q are left, and the original has %d fields", got, len(s[0].Fields))
	}
}
