package secretkit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/policy"
)

// Change describes what a write changes. It contains names and no values.
type Change struct {
	// Operation is Created, Updated or None.
	Operation controllerutil.OperationResult
	// Keys reports what happens to each declared or removed key.
	Keys []policy.Verdict
	// Stages maps each key of an entry that is being rotated to the rotation's stage.
	Stages map[string]policy.Stage
	// Labels and Annotations list the keys that are added, changed or removed, in sorted
	// order. The library's own keys are left out.
	Labels, Annotations []string
	// Ownership is true if the owner or the owner reference of an existing Secret changes.
	Ownership bool
	// Immutable is true if the Secret becomes immutable.
	Immutable bool
	// Recreated is true if the Secret is deleted and created again. Operation is then
	// Updated.
	Recreated bool
}

// String describes the change in one line, such as
// "updated: key password Replaced (TokenChanged); labels team".
func (c Change) String() string {
	var parts []string
	for _, v := range c.Keys {
		if v.Action.Writes() {
			parts = append(parts, fmt.Sprintf("key %s %s (%s)", v.Key, v.Action, v.Reason))
		} else if v.Action == policy.Undecided {
			parts = append(parts, fmt.Sprintf("key %s %s", v.Key, v.Action))
		}
	}
	if len(c.Labels) > 0 {
		parts = append(parts, "labels "+strings.Join(c.Labels, ", "))
	}
	if len(c.Annotations) > 0 {
		parts = append(parts, "annotations "+strings.Join(c.Annotations, ", "))
	}
	if c.Ownership {
		parts = append(parts, "ownership")
	}
	if c.Immutable {
		parts = append(parts, "immutable")
	}
	if c.Recreated {
		parts = append(parts, "recreated")
	}
	if c.onlyTouchesRecord() {
		parts = append(parts, "record")
	}
	for _, key := range slices.Sorted(maps.Keys(c.Stages)) {
		parts = append(parts, fmt.Sprintf("rotation of %s is %s", key, c.Stages[key]))
	}
	if len(parts) == 0 {
		return string(c.Operation)
	}
	return string(c.Operation) + ": " + strings.Join(parts, "; ")
}

// onlyTouchesRecord reports whether a write changes nothing but the library's own annotations.
func (c Change) onlyTouchesRecord() bool {
	touchesKey := func(v policy.Verdict) bool { return v.Action.Writes() || v.Action == policy.Undecided }
	if c.Operation != controllerutil.OperationResultUpdated || slices.ContainsFunc(c.Keys, touchesKey) {
		return false
	}
	return len(c.Labels)+len(c.Annotations) == 0 && !c.Ownership && !c.Immutable && !c.Recreated
}
