package copies

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/internal/fault"
)

// maxShown keeps the message short enough for a condition.
const maxShown = 10

// failures collects the errors of the copies in several namespaces.
type failures struct {
	shown  []error
	hidden int
}

// add reports whether the remaining copies would fail in the same way.
func (f *failures) add(ctx context.Context, err error) (stop bool) {
	if err == nil {
		return false
	}
	class, _ := fault.ClassOf(err)
	// Callers retry these quietly, which would hide the earlier failure.
	if len(f.shown) > 0 && (class == fault.Stale || class == fault.OwnerGone) {
		return true
	}
	stop = class == fault.Stale || errors.Is(err, fault.ErrOwnerGone) || class == fault.Unreachable || ctx.Err() != nil
	// Package outcome chooses the retry from the classes, so each of them is shown.
	hasClass := func(other error) bool { c, _ := fault.ClassOf(other); return c == class }
	if len(f.shown) < maxShown || !slices.ContainsFunc(f.shown, hasClass) {
		f.shown = append(f.shown, err)
	} else {
		f.hidden++
	}
	return stop
}

func (f *failures) err() error {
	if f.hidden == 0 {
		return errors.Join(f.shown...)
	}
	last := len(f.shown) - 1
	return errors.Join(append(f.shown[:last:last], fmt.Errorf("%w\nand %d more", f.shown[last], f.hidden))...)
}

// explainNamespace converts the error for a namespace that does not exist, which callers would drop
// with client.IgnoreNotFound.
func explainNamespace(err error) error {
	if apierrors.IsNotFound(err) {
		return fault.Preconditions.Errorf("%s", err.Error())
	}
	return err
}
