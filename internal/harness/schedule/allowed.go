package schedule

import "slices"

// Allowed says what a Generator may put into a schedule.
type Allowed struct {
	Edit, Recreate, Restore, Lag, AddKeys, TakeName bool
	EditSources, DeleteSources                      bool
	Background, DropFinalizers, RollOut             bool
	EditOutside, EmptySources                       bool
	DeleteOutput, DeleteNamespace, AddTwin          bool
	// Process leaves out what cannot be done to a program of its own: a jump in
	// time, and an edit between two reads from its cache.
	Process bool
}

// Actions are the names by which users leave steps out.
var Actions = []string{
	"edit-owner", "recreate-owner", "restore", "lag-cache", "add-keys", "take-name", "delete-source", "drop-finalizers", "roll-out",
	"delete-output", "delete-namespace", "empty-source", "second-owner",
}

// Allow returns all Actions but some, for an operator with no background job.
func Allow(never []string, hasSources bool) Allowed {
	allows := func(action string) bool { return !slices.Contains(never, action) }
	return Allowed{
		Edit: allows("edit-owner"), Recreate: allows("recreate-owner"), Restore: allows("restore"), Lag: allows("lag-cache"),
		AddKeys: allows("add-keys"), TakeName: allows("take-name"), RollOut: allows("roll-out"),
		EditSources: hasSources, DeleteSources: hasSources && allows("delete-source"), EmptySources: hasSources && allows("empty-source"),
		DeleteOutput: allows("delete-output"), DeleteNamespace: allows("delete-namespace"), AddTwin: allows("second-owner"),
	}
}
