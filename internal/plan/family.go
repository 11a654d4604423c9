package plan

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// formerFamiliesAnnotation lists the families that a Secret has left, beginning with its first.
const formerFamiliesAnnotation = record.Prefix + "former-families"

// checkFamily returns an error if the Secret would change its family and its content at once, or
// return to a family other than its first. That is what happens when an item of a list gives the
// name of another of the owner's Secrets. Any other move is noted in the draft.
func checkFamily(stored *Secret, d *draft, manager string, verdicts []policy.Verdict, retyped bool) error {
	was, is := stored.Labels[record.FamilyLabel], d.Labels[record.FamilyLabel]
	if was == is || len(stored.Record.Managers[manager].Keys) == 0 || !stored.Record.IsFor(stored.Namespace, stored.Name) {
		return nil
	}
	// A value that is due, and those that follow it, would change under either declaration.
	first := slices.IndexFunc(verdicts, func(v policy.Verdict) bool { return v.Action.Writes() })
	sameContent := !retyped && (first < 0 || verdicts[first].Reason == policy.ReasonDue)
	// Two declarations with the same content show themselves by taking turns.
	var left []string
	if list, moved := stored.Annotations[formerFamiliesAnnotation]; moved {
		left = strings.Split(list, ",")
	}
	if sameContent && slices.Index(left, is) <= 0 {
		if !slices.Contains(left, was) {
			d.setAnnotation(formerFamiliesAnnotation, strings.Join(append(left, was), ","))
		}
		return nil
	}
	label := record.FamilyLabel + "=" + is
	if is == "" {
		label = record.FamilyLabel + "-"
	}
	return fault.NotOwned.Errorf("it is in the family %q, and is also declared for the family %q; choose another name, or if it is the same Secret, run: kubectl label --overwrite -n %s secret %s %s",
		was, is, stored.Namespace, stored.Name, label)
}
