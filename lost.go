package secretkit

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/issued"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// regenerateAnnotation is set on a Secret by a person. It lists the keys whose lost values
// may be generated again, and the write that does so removes it.
const regenerateAnnotation = record.Prefix + "regenerate"

// isProtected reports whether the entry forbids to replace its values at once, and cannot
// compute them again. What a user supplies today may not be what clients have.
func isProtected(e *policy.Entry) bool {
	if e.Value != nil && e.Supplied == nil || e.Derived {
		return false
	}
	update, _ := policy.ParseUpdate(string(e.Update)) // declare has validated it.
	return e.Staged || update == policy.None
}

// refusesBlanks reports whether a blank value counts as missing. An unstaged entry with a source
// can tell by itself, and part of an unprotected group may have been blank from the start.
func refusesBlanks(e *policy.Entry) bool { return e.Staged || e.Generate != nil || isProtected(e) }

func keysOf(e *policy.Entry) []string {
	if len(e.Group.Keys) > 0 {
		return e.Group.Keys
	}
	return []string{e.Key}
}

func isBlank(value []byte) bool { return len(bytes.TrimSpace(value)) == 0 }

// isBlanked reports whether key is stored with a blank value that the library did not write.
func (d *draft) isBlanked(key string) bool {
	value, stored := d.stored.Data[key]
	return stored && isBlank(value) && !d.origins[key].Blank
}

func (d *draft) isMissing(key string) bool {
	_, stored := d.stored.Data[key]
	return !stored || d.isBlanked(key)
}

// A loss is what checkLost has found.
type loss struct {
	// data is the stored data without the values that have to be made again.
	data policy.Data
	// unlessRenewed is the error to return if a group's Renew cannot make up for them.
	unlessRenewed error
}

// checkLost returns ErrCredentialLost if a decision would have to generate a protected value
// that has been stored before.
func (d *draft) checkLost(ctx context.Context, want declaredData) (loss, error) {
	if i := slices.IndexFunc(want.issued, d.isMissing); i >= 0 {
		return loss{}, fmt.Errorf("key %q %w; restore it, or drop it from Issued", want.issued[i], ErrCredentialLost)
	}
	var dropped, lost, renewable []string // The last two also get the rest of each entry.
	partial := false
	for i := range want.entries {
		e := &want.entries[i]
		if !refusesBlanks(e) {
			continue
		}
		keys, stageKeys := keysOf(e), d.storedStageKeys(e)
		if !slices.ContainsFunc(keys, d.isMissing) {
			if j := slices.IndexFunc(stageKeys, d.isBlanked); j >= 0 {
				return loss{}, fmt.Errorf("key %q %w; restore it, or remove the blank key if no client has its value", stageKeys[j], ErrCredentialLost)
			}
			continue
		}
		missing := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !d.isMissing(key) })
		dropped = append(dropped, missing...)
		switch {
		case slices.ContainsFunc(keys, d.mayRegenerate), want.regenerate && slices.ContainsFunc(missing, d.wasStored):
			dropped = slices.Concat(dropped, keys, stageKeys)
			continue
		case want.regenerate, !isProtected(e) && len(stageKeys) == 0:
			continue
		}
		switch was, err := d.wasIssued(ctx, missing, want); {
		case err != nil:
			return loss{}, err
		case !was:
		case len(missing) < len(keys) && len(stageKeys) == 0 && e.Group.Renew != nil:
			renewable = slices.Concat(renewable, missing, without(keys, missing...))
		default:
			lost = slices.Concat(lost, missing, without(keys, missing...))
			partial = partial || len(missing) < len(keys)
		}
	}
	if partial {
		return loss{}, fault.CredentialLost.Errorf("%w: %w", policy.ErrPartialGroup, d.lostError(lost))
	} else if len(lost) > 0 {
		return loss{}, d.lostError(lost)
	}
	l := loss{data: d.stored.Data}
	if len(dropped) > 0 {
		l.data = maps.Clone(l.data)
		for _, key := range dropped {
			delete(l.data, key)
		}
	}
	if len(renewable) > 0 {
		l.unlessRenewed = d.lostError(renewable)
	}
	return l, nil
}

func (d *draft) storedStageKeys(e *policy.Entry) (stored []string) {
	if !e.Staged {
		return nil
	}
	for _, key := range keysOf(e) {
		for _, suffix := range []string{staging.Next, staging.Previous} {
			if _, ok := d.stored.Data[key+suffix]; ok {
				stored = append(stored, key+suffix)
			}
		}
	}
	return stored
}

// wasIssued reports whether one of the missing keys has been stored. The Secret's record is
// the witness. If the Secret is gone, or another has taken its place, the owner is.
func (d *draft) wasIssued(ctx context.Context, missing []string, want declaredData) (bool, error) {
	if slices.ContainsFunc(missing, d.wasStored) {
		return true, nil
	}
	if d.owner.reader == nil { // The missing key leads to a live read.
		return false, nil
	}
	now, err := d.owner.read(ctx)
	if err != nil || now == nil || now.UID != d.owner.UID {
		return false, err
	}
	if d.witnesses = d.findWitnesses(now.Annotations, want); len(d.witnesses) == 0 {
		return false, nil
	}
	return true, d.owner.requireAlive(ctx) // Its finalizer may have removed the keys.
}

// findWitnesses returns the keys of the owner's annotations for an earlier Secret of this name.
// Another manager's count too, since the manager may have been renamed. They do not if its own
// annotation is for the stored Secret.
func (d *draft) findWitnesses(annotations map[string]string, want declaredData) (keys []string) {
	owner, secret := d.owner.Owner.Owner, client.ObjectKeyFromObject(d.stored)
	own, _ := want.markKeys(owner, secret)
	for _, key := range issued.AllKeys(owner, secret, annotations) {
		mark, marked := issued.Parse(owner, annotations[key])
		switch {
		// In another namespace the owner is a copy, unless it would adopt the restored Secret.
		case !marked || !want.adopts && !mark.MadeIn(owner.Namespace):
		case !mark.HasSalt(d.storedRec.Salt):
			keys = append(keys, key)
		case key == own:
			return nil
		}
	}
	return keys
}

// wasStored reports whether the Secret itself shows that the missing key has had a value that
// cannot be computed.
func (d *draft) wasStored(key string) bool {
	if d.isBlanked(key) || d.origins[key].Supplied {
		return true
	}
	for _, shares := range []map[string]record.Share{d.rec.Managers, d.rec.KeysOnly} {
		for _, share := range shares {
			if share.Keys[key].Generated {
				return true
			}
		}
	}
	return false
}

// lostError is for all the keys that would get new values. The first is a missing one.
func (d *draft) lostError(keys []string) error {
	what := fmt.Sprintf("key %q", keys[0])
	if d.isBlanked(keys[0]) {
		what += " is blank, as if its value"
	}
	if d.notFound == nil || d.recreates {
		return fmt.Errorf("%s %w; restore it, or allow a new value for each key that this names: kubectl annotate --overwrite -n %s secret %s %s=%s",
			what, ErrCredentialLost, d.stored.Namespace, d.stored.Name, regenerateAnnotation, strings.Join(keys, ","))
	}
	owner := fmt.Sprintf("%s %s", d.owner.GroupKind(), d.owner.Name)
	if d.owner.Namespace != "" {
		owner = fmt.Sprintf("-n %s %s", d.owner.Namespace, owner)
	}
	return fmt.Errorf("%s %w; restore the Secret, or allow a new value with: kubectl annotate %s %s-", what, ErrCredentialLost, owner, strings.Join(d.witnesses, "- "))
}

func (d *draft) keysToRegenerate() []string {
	return strings.FieldsFunc(d.stored.Annotations[regenerateAnnotation], func(r rune) bool { return r == ',' || r == ' ' })
}

func (d *draft) mayRegenerate(key string) bool { return slices.Contains(d.keysToRegenerate(), key) }

// usePermission takes the declared keys out of regenerateAnnotation, whether or not they were
// lost, so that a forgotten annotation does not apply to a later loss.
func (d *draft) usePermission(declared []string) {
	if _, set := d.stored.Annotations[regenerateAnnotation]; !set {
		return
	}
	keys := d.keysToRegenerate()
	rest := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(declared, key) })
	if len(rest) == len(keys) {
		return
	}
	d.needsWrite = true
	d.next.Annotations = maps.Clone(d.next.Annotations)
	d.next.Annotations[regenerateAnnotation] = strings.Join(rest, ",")
	if len(rest) == 0 {
		delete(d.next.Annotations, regenerateAnnotation)
	}
}
