package digest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/fault"
)

// Baseline is the digest that some named content had when it was first accepted.
type Baseline struct {
	// Name says what was digested.
	Name string `json:"name"`
	// Digest is "sha256:" and 64 hex digits.
	Digest string `json:"digest"`
}

// Baselines is a list of baselines to store in a resource's status. Many users can read a
// status, so use [Keyed] or [KeyedObjects] for content that could be guessed.
//
// +listType=map
// +listMapKey=name
type Baselines []Baseline

// Pin records the digests in current, sorted by name, if b is empty. Otherwise it calls
// [Baselines.Verify]. It never replaces a baseline. To accept new content, set b to nil first.
//
// If recorded is true, write the status before you act on the content. Use a write that checks
// the resourceVersion, such as Status().Update.
func (b *Baselines) Pin(current map[string]Digest) (recorded bool, err error) {
	if len(*b) > 0 || len(current) == 0 {
		return false, b.Verify(current)
	}
	pinned := make(Baselines, 0, len(current))
	for _, name := range slices.Sorted(maps.Keys(current)) {
		pinned = append(pinned, Baseline{Name: name, Digest: current[name].String()})
	}
	*b = pinned
	return true, nil
}

// Verify returns nil if current has exactly the names and digests in b. Otherwise the error
// wraps a [*MismatchError], and package outcome reports it as PreconditionsNotMet. If b is
// damaged, the error is reported as UnreadableRecord.
func (b Baselines) Verify(current map[string]Digest) error {
	recorded := make(map[string]Digest, len(b))
	for _, baseline := range b {
		d, err := Parse(baseline.Digest)
		if err != nil {
			return fault.UnreadableRecord.Errorf("baseline %q is damaged: %w", baseline.Name, err)
		}
		if _, repeated := recorded[baseline.Name]; repeated {
			return fault.UnreadableRecord.Errorf("baseline %q is recorded twice", baseline.Name)
		}
		recorded[baseline.Name] = d
	}
	if maps.Equal(recorded, current) {
		return nil
	}
	var mismatch MismatchError
	for _, name := range slices.Sorted(maps.Keys(current)) {
		if d, ok := recorded[name]; !ok {
			mismatch.Added = append(mismatch.Added, name)
		} else if d != current[name] {
			mismatch.Changed = append(mismatch.Changed, name)
		}
		delete(recorded, name)
	}
	mismatch.Removed = slices.Sorted(maps.Keys(recorded))
	return fault.Preconditions.Wrap(&mismatch)
}

// DeepCopy returns a copy that shares nothing with b.
func (b Baselines) DeepCopy() Baselines { return slices.Clone(b) }

// DeepCopyInto sets out to a copy of b, for generated code.
func (b Baselines) DeepCopyInto(out *Baselines) { *out = b.DeepCopy() }

// MismatchError lists the names whose content differs from the baselines. Each list is sorted.
// The error holds no digest.
type MismatchError struct {
	Changed, Added, Removed []string
}

func (e *MismatchError) Error() string {
	var parts []string
	note := func(verb string, names []string) {
		if len(names) > 0 {
			parts = append(parts, fmt.Sprintf("%s %q", verb, names))
		}
	}
	note("changed", e.Changed)
	note("added", e.Added)
	note("removed", e.Removed)
	return "content differs from its baseline: " + strings.Join(parts, ", ") + "; restore the content that was recorded"
}
