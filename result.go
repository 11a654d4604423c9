package secretkit

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/stamp"
	"github.com/secretkit/secretkit/internal/write"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
)

// Result describes a Secret as it was stored. It never contains values from a write that
// lost a race. Printing a Result shows key names and no values.
//
// A Result may come from the cache and be out of date. Call [Result.Confirm] before you
// pass one of its values to another system.
type Result struct {
	// Name is the name of the Secret. After [Writer.EnsureVersioned], it is the name of the
	// current version.
	Name string
	// Operation is Created, Updated or None.
	Operation controllerutil.OperationResult
	// Data is a copy of the stored values of the declared keys. For the next and previous
	// values of a rotation, see [Result.Rotation] and [Result.Values].
	Data policy.Data
	// Change reports why the Secret was written, and what happened to each key.
	Change Change
	// Clashes lists the label and annotation keys for which one metadata layer overrode a
	// lower one. Every call reports them. To warn only once, keep track of them in the
	// owner's status.
	Clashes []metadata.Clash
	// RecheckAt is when the next value is due for replacement, or zero if none will be.
	// Requeue by that time. During a rotation and at its end, it is a few seconds away.
	RecheckAt time.Time

	// These fields keep the values behind two pointers, which printers do not follow.
	stored *write.Stored
	extras *stamp.Extras // nil for none
}

// Format implements [fmt.Formatter]. For every verb it prints the name, the change and the
// key names. Without it, an invalid verb would make fmt print the values in Data.
func (r Result) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{%s %v %v}", r.Name, r.Change, r.Data)
}

var errEmptyResult = fault.Invalid.Errorf("the Result is empty; check the error that came with it")

func resultOf(r write.Result, err error) (Result, error) {
	return Result{
		Name: r.Name, Operation: r.Change.Operation, Data: r.Data, Change: Change(r.Change),
		Clashes: r.Clashes, RecheckAt: r.RecheckAt, stored: r.Stored,
	}, err
}

// Digest returns a digest of the declared keys and their values. It is keyed with the
// Secret's salt, so it is safe to publish. It is zero for an empty Result.
func (r Result) Digest() digest.Digest {
	if r.stored == nil {
		return digest.Digest{}
	}
	return r.content().Digest()
}

// Confirm reads the Secret from the API server and checks that r is still accurate. It
// returns [ErrStale] if the Secret has been deleted or replaced, or if a declared key or a
// stage key (see [Rotation]) has a different value. It ignores other changes.
//
// After [Writer.EnsureVersioned], Confirm also checks that the current version exists and
// is not about to be deleted.
func (r Result) Confirm(ctx context.Context) error {
	if r.stored == nil {
		return errEmptyResult
	}
	return r.content().Confirm(ctx)
}

// Source returns a [policy.Source] for the stored value of a declared key. Use it to copy
// the value into another Secret.
//
// Before a Writer writes the other Secret's data, it checks that r is still accurate, so no
// value is copied from a stale cache. A reconcile with nothing to change still makes no
// request.
func (r Result) Source(key string) policy.Source {
	stored := r.stored
	return func(ctx context.Context, _ policy.Data) ([]byte, error) {
		if stored == nil {
			return nil, errEmptyResult
		}
		return stored.Read(ctx, key)
	}
}
