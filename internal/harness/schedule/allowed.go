package schedule

import "slices"

// Allowed says what a Generator may put into a schedule.
type Allowed struct {
	Edit, Recreate, Restore, Lag, AddKeys, TakeName bool
	EditSources, DeleteSources                      bool
	Background, DropFinalizers, RollOut             bool
	EditOutside, EmptySources                       bool
	DeleteOutput, DeleteNamespace, AddTwin          bool
	// Process excludes the steps that are impossible when the operator is a separate
	// binary: advancing its clock, and editing a source between two reads from its cache.
	Process bool
}

// Actions are the names that users give to exclude kinds of steps.
var Actions = []string{
	"edit-owner", "recreate-owner", "restore", "lag-cache", "add-keys", "take-name", "delete-source", "drop-finalizers", "roll-out",
	"delete-output", "delete-namespace", "empty-source", "second-owner",
}

// Allow allows all Actions except those in never. It leaves Background unset.
func Allow(never []string, hasSources bool) Allowed {
	allows := func(action string) bool { return !slices.Contains(never, action) }
	return Allowed{
		Edit: allows("edit-owner"), Recreate: allows("recreate-owner"), Restore: allows("restore"), Lag: allows("lag-cache"),
		AddKeys: allows("add-keys"), TakeName: allows("take-name"), RollOut: allows("roll-out"),
		EditSources: hasSources, DeleteSources: hasSources && allows("delete-source"), EmptySources: hasSources && allows("empty-source"),
		DeleteOutput: allows("delete-output"), DeleteNamespace: allows("delete-namespace"), AddTwin: allows("second-owner"),
	}
}
