package explore

import (
	"bytes"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The source and the Secret are read separately, so a write can land just after an edit of the
// source. What counts is any state that the source has had since the live read of the Secret.

// taken returns the part of a Secret's data that comes from the source.
func (s spec) taken(secret *corev1.Secret) map[string][]byte {
	if secret == nil {
		return nil
	}
	data := maps.Clone(secret.Data)
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return key == theirs || key == "setting" })
	return data
}

// matches returns a test of whether the Secret is what this spec makes of a state of the source.
func (s spec) matches(secret *corev1.Secret) func(sourceState) bool {
	return func(state sourceState) bool {
		source := state.secret()
		if s.OneKey || s.Borrowed {
			delete(source.Data, "optional")
		}
		return secret != nil && !state.deleted && maps.EqualFunc(s.taken(secret), source.Data, bytes.Equal) && (s.Borrowed || secret.Type == source.Type)
	}
}

func isFound(s sourceState) bool   { return !s.isMissing() }
func isShared(s sourceState) bool  { return !s.refuses }
func isRefused(s sourceState) bool { return s.refuses }

// hasFailedRead reports whether the actor knows too little to write this Secret. A failure for one
// copy does not stop the others.
func (a *actor) hasFailedRead(key client.ObjectKey) bool {
	s, beforeAnySecret := specOf(a.owner), client.ObjectKey{}
	if s.Copy && a.task == ensuring {
		return slices.Contains(a.unread, key) || slices.Contains(a.unread, copyKey(key)) || slices.Contains(a.unread, beforeAnySecret)
	}
	return a.readFailed
}

// checkSourced is for a write that leaves a Secret, and is no discard.
func (a *actor) checkSourced(key client.ObjectKey, before, after *corev1.Secret) {
	w, s := a.world, specOf(a.owner)
	if !s.hasSource() || before != nil && maps.EqualFunc(s.taken(before), s.taken(after), bytes.Equal) {
		return
	}
	since, matches := w.source[a.read[key].source:], s.matches(after)
	w.expect(s.Copy || len(a.unread) == 0, noSource, "a supplied value changes after a failed read")
	w.expect(slices.ContainsFunc(since, isFound), noSource, "values change while the source is missing")
	w.expect(slices.ContainsFunc(since, isShared), consented, "values change after consent has gone")
	w.expect(slices.ContainsFunc(w.source, func(state sourceState) bool { return matches(state) && isShared(state) }), consented, "values are written that were never shared")
	w.expect(slices.ContainsFunc(since, matches), neverBack, "values are written that the source had lost before the Secret was read")
	if before == nil { // A create cannot tell that the Secret has come and gone since the read.
		w.reached[key] = a.read[key].source
	}
	ahead := slices.IndexFunc(w.source[w.reached[key]:], matches)
	w.expect(ahead >= 0, neverBack, "values are older than those that the Secret has had")
	w.reached[key] += max(ahead, 0)
}

// checkDiscard is for a write that deletes or empties a copy, and reports whether this was one.
func (a *actor) checkDiscard(key client.ObjectKey, before, after *corev1.Secret, current, latest bool) bool {
	w, s := a.world, specOf(a.owner)
	if !s.Copy || a.task != ensuring {
		return false
	}
	since, original := w.source[a.read[key].source:], originalKey(key)
	w.expect(slices.ContainsFunc(w.source[a.firstSource:], isFound), noSource, "a call writes that has never found the source")
	switch {
	case len(s.taken(after)) > 0:
		return false
	case key != original && before == nil, before != nil && after != nil && len(s.taken(before)) == 0: // It was empty already.
		return false
	case after == nil && key != original && w.secret(original) != nil: // a recreation ends
		return false
	case after == nil && sameContent(before, w.secret(copyKey(key))): // or begins
		return false
	}
	w.expect(slices.ContainsFunc(since, isFound) || !slices.Contains(s.keys(), original), noSource, "a copy goes while its source is missing")
	withdrawn := slices.ContainsFunc(since, isRefused)
	unlisted := !slices.Contains(s.keys(), original) && !recordOf(before).retained()
	w.expect(withdrawn || unlisted, guarded, "a copy goes that is wanted, and shared")
	w.expect(current && (withdrawn || latest), currentOwner, "an old copy of the owner discards a copy")
	w.expect(before == nil || before.Data[theirs] == nil || after != nil && after.Data[theirs] != nil, onlyOurs, "another's key goes with a copy")
	return true
}

// checkSourceError is for the end of a call.
func (a *actor) checkSourceError(err error) {
	if !specOf(a.owner).hasSource() || a.task != ensuring {
		return
	}
	w := a.world
	during, reported := w.source[a.firstSource:], err != nil && !apierrors.IsNotFound(err)
	w.expect(reported || len(a.unread) == 0 && slices.ContainsFunc(during, isFound), noSource, "a missing source is not reported")
	w.expect(reported || slices.ContainsFunc(during, isShared), consented, "a refusal is not reported")
}

// checkSourceAtRest is for an operator that has settled.
func (w *world) checkSourceAtRest(s spec) {
	now := w.sourceNow()
	if now.isMissing() {
		return
	}
	for _, secret := range w.secrets() {
		key := client.ObjectKeyFromObject(&secret)
		if s.Copy && key != sourceKey && len(s.taken(&secret)) > 0 {
			w.expect(!now.refuses, consented, "a copy outlasts its consent")
			w.expect(now.refuses || s.Retain || slices.Contains(s.keys(), key), noHidden, "a copy stays that is not wanted")
		}
		w.expect(key == originalKey(key), noHidden, "a recreation never ends")
	}
	for _, key := range s.keys() {
		w.expect(now.refuses || s.matches(w.secret(key))(now), noHidden, "a Secret does not follow its source")
	}
}
