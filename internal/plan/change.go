package plan

import (
	"reflect"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// Change converts to secretkit.Change, which documents the fields.
type Change struct {
	Operation                       controllerutil.OperationResult
	Keys                            []policy.Verdict
	Stages                          map[string]policy.Stage
	Labels, Annotations             []string
	Ownership, Immutable, Recreated bool
}

func (c Change) unwritten() Change {
	c.Operation = controllerutil.OperationResultNone
	return c
}

// written adds what follows from a comparison of the two versions.
func (c Change) written(in *Input, next *Secret) Change {
	stored := &in.Stored
	if in.NotFound != nil && !in.recreates {
		c.Operation = controllerutil.OperationResultCreated
		c.Ownership = false
	} else {
		c.Operation = controllerutil.OperationResultUpdated
		c.Ownership = c.Ownership || !reflect.DeepEqual(stored.OwnerReferences, next.OwnerReferences)
	}
	c.Labels = changedKeys(stored.Labels, next.Labels)
	c.Annotations = changedKeys(stored.Annotations, next.Annotations)
	c.Immutable = next.isImmutable() && !stored.isImmutable()
	c.Recreated = in.recreates
	return c
}

func changedKeys(a, b map[string]string) []string {
	var keys []string
	for _, pair := range [][2]map[string]string{{a, b}, {b, a}} {
		for k, v := range pair[0] {
			if other, ok := pair[1][k]; (!ok || other != v) && !record.IsReserved(k) {
				keys = append(keys, k)
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// IsProposal reports whether v creates the next value of a rotation.
func IsProposal(v policy.Verdict, stages map[string]policy.Stage) bool {
	return v.Action == policy.Created && staging.Base(v.Key)+staging.Next == v.Key && stages[staging.Base(v.Key)] == policy.Proposed
}
