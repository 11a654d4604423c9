package plan

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/issued"
	"github.com/secretkit/secretkit/internal/own"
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
	update, _ := policy.ParseUpdate(string(e.Update)) // validate has checked it.
	return e.Staged || update == policy.None
}

// refusesBlanks reports whether a blank value counts as missing. An unstaged entry with a source
// can tell by itself, and part of an unprotected group may have been blank from the start.
func refusesBlanks(e *policy.Entry) bool { return e.Staged || e.Generate != nil || isProtected(e) }

func (v *Values) refusesBlank(key string) bool {
	return slices.ContainsFunc(v.Entries, func(e policy.Entry) bool {
		return refusesBlanks(&e) && (slices.Contains(keysOf(&e), key) || e.Staged && slices.Contains(keysOf(&e), staging.Base(key)))
	})
}

func isBlank(value []byte) bool { return len(bytes.TrimSpace(value)) == 0 }

// isBlanked reports whether key is stored with a blank value that the library did not write.
func (s *Secret) isBlanked(key string) bool {
	value, stored := s.Data[key]
	return stored && isBlank(value) && !s.Origins[key].Blank
}

func (s *Secret) isMissing(key string) bool { return !s.has(key) || s.isBlanked(key) }

// A loss is what checkLost has found.
type loss struct {
	// data is the stored data without the values that have to be made again.
	data policy.Data
	// unlessRenewed is the error to return if a group's Renew cannot make up for them.
	unlessRenewed error
	needs         own.Need // is also set with an error
}

// checkLost returns ErrCredentialLost if a decision would have to generate a protected value
// that has been stored before. The Secret's record, which rec has as it will be stored, is the
// witness. If the Secret is gone, or another has taken its place, the owner is.
func (v *Values) checkLost(in *Input, rec *record.Record) (l loss, _ error) {
	stored := &in.Stored
	if i := slices.IndexFunc(v.Issued, stored.isMissing); i >= 0 {
		return l, fmt.Errorf("key %q %w; restore it, or drop it from Issued", v.Issued[i], ErrCredentialLost)
	}
	wasStored := func(key string) bool {
		return stored.isBlanked(key) || stored.Origins[key].Supplied || listsAsGenerated(rec, key)
	}
	var dropped, lost, renewable []string // The last two also get the rest of each entry.
	var witnesses []string
	partial := false
	for i := range v.Entries {
		e := &v.Entries[i]
		if !refusesBlanks(e) {
			continue
		}
		keys, stageKeys := keysOf(e), stored.stageKeysOf(e)
		if !slices.ContainsFunc(keys, stored.isMissing) {
			if j := slices.IndexFunc(stageKeys, stored.isBlanked); j >= 0 {
				return l, fmt.Errorf("key %q %w; restore it, or remove the blank key if no client has its value", stageKeys[j], ErrCredentialLost)
			}
			continue
		}
		missing := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !stored.isMissing(key) })
		dropped = append(dropped, missing...)
		recorded := slices.ContainsFunc(missing, wasStored)
		switch {
		case slices.ContainsFunc(keys, stored.mayRegenerate), v.Regenerate && recorded:
			dropped = slices.Concat(dropped, keys, stageKeys)
			continue
		case v.Regenerate, !isProtected(e) && len(stageKeys) == 0:
			continue
		case recorded:
		case !in.LiveOwner.Given:
			return l, ErrAskOwner
		default:
			if witnesses = v.findWitnesses(in); len(witnesses) == 0 {
				continue
			}
			l.needs = own.Alive // Its finalizer may have removed the keys.
		}
		if len(missing) < len(keys) && len(stageKeys) == 0 && e.Group.Renew != nil {
			renewable = slices.Concat(renewable, missing, without(keys, missing...))
		} else {
			lost = slices.Concat(lost, missing, without(keys, missing...))
			partial = partial || len(missing) < len(keys)
		}
	}
	switch {
	case partial:
		return l, fault.CredentialLost.Errorf("%w: %w", policy.ErrPartialGroup, lostError(in, lost, witnesses))
	case len(lost) > 0:
		return l, lostError(in, lost, witnesses)
	case len(renewable) > 0:
		l.unlessRenewed = lostError(in, renewable, witnesses)
	}
	l.data = stored.Data
	if len(dropped) > 0 {
		l.data = maps.Clone(l.data)
		for _, key := range dropped {
			delete(l.data, key)
		}
	}
	return l, nil
}

// stageKeysOf returns those of the entry's stage keys that are stored.
func (s *Secret) stageKeysOf(e *policy.Entry) (stored []string) {
	if !e.Staged {
		return nil
	}
	for _, key := range keysOf(e) {
		for _, suffix := range []string{staging.Next, staging.Previous} {
			if s.has(key + suffix) {
				stored = append(stored, key+suffix)
			}
		}
	}
	return stored
}

// findWitnesses returns the keys of the live owner's annotations for an earlier Secret of this
// name. Another manager's count too, since the manager may have been renamed. They do not if its
// own annotation is for the stored Secret.
func (v *Values) findWitnesses(in *Input) (keys []string) {
	owner, now := &in.Owner, in.LiveOwner.Object
	if now == nil || now.UID != owner.UID {
		return nil
	}
	secret := client.ObjectKeyFromObject(in.Stored.Secret)
	for _, key := range issued.AllKeys(owner, secret, now.Annotations) {
		mark, marked := issued.Parse(owner, now.Annotations[key])
		switch {
		// In another namespace the owner is a copy, unless it would adopt the restored Secret.
		case !marked || !v.writer.adopts && !mark.MadeIn(owner.Namespace):
		case !mark.HasSalt(in.Stored.Record.Salt):
			keys = append(keys, key)
		case key == v.MarkKey(owner, secret):
			return nil
		}
	}
	return keys
}

func listsAsGenerated(rec *record.Record, key string) bool {
	for _, shares := range []map[string]record.Share{rec.Managers, rec.KeysOnly} {
		for _, share := range shares {
			if share.Keys[key].Generated {
				return true
			}
		}
	}
	return false
}

// lostError is for all the keys that would get new values. The first is a missing one.
func lostError(in *Input, keys, witnesses []string) error {
	what := fmt.Sprintf("key %q", keys[0])
	if in.Stored.isBlanked(keys[0]) {
		what += " is blank, as if its value"
	}
	if in.NotFound == nil || in.recreates {
		return fmt.Errorf("%s %w; restore it, or allow a new value for each key that this names: kubectl annotate --overwrite -n %s secret %s %s=%s",
			what, ErrCredentialLost, in.Stored.Namespace, in.Stored.Name, regenerateAnnotation, strings.Join(keys, ","))
	}
	owner := fmt.Sprintf("%s %s", in.Owner.GroupKind(), in.Owner.Name)
	if in.Owner.Namespace != "" {
		owner = fmt.Sprintf("-n %s %s", in.Owner.Namespace, owner)
	}
	return fmt.Errorf("%s %w; restore the Secret, or allow a new value with: kubectl annotate %s %s-", what, ErrCredentialLost, owner, strings.Join(witnesses, "- "))
}

func keysToRegenerate(annotations map[string]string) []string {
	return strings.FieldsFunc(annotations[regenerateAnnotation], func(r rune) bool { return r == ',' || r == ' ' })
}

func (s *Secret) mayRegenerate(key string) bool {
	return slices.Contains(keysToRegenerate(s.Annotations), key)
}

// usePermission takes the declared keys out of regenerateAnnotation, whether or not they were
// lost, so that a forgotten annotation does not apply to a later loss.
func (d *draft) usePermission(declared []string) {
	if _, set := d.Annotations[regenerateAnnotation]; !set {
		return
	}
	keys := keysToRegenerate(d.Annotations)
	switch rest := without(keys, declared...); len(rest) {
	case len(keys):
	case 0:
		d.removeAnnotation(regenerateAnnotation)
	default:
		d.setAnnotation(regenerateAnnotation, strings.Join(rest, ","))
	}
}
