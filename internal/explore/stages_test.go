package explore

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
)

// underWay is the feature of a rotation that has come to a stage before the situation begins.
func underWay(stage policy.Stage) func(first, edited *spec) {
	return always(func(s *spec) {
		s.Staged, s.Begins = true, stage
		if s.Token == "" {
			s.Token = "1"
		}
	})
}

// mistake is the feature of a rotation to a password of the user's with which no client can
// start. correct edits the spec that follows.
func mistake(stage policy.Stage, correct func(first, edited *spec)) func(first, edited *spec) {
	return func(first, edited *spec) {
		underWay(stage)(first, edited)
		first.Supplied, first.Bad = true, true
		correct(first, edited)
	}
}

// settleInStage creates an owner and its Secret, and takes a rotation to s.Begins.
func (w *world) settleInStage(s spec) {
	reconcile := func(managers []string, endsStages bool) {
		for _, manager := range managers {
			a := w.actor("an earlier reconcile", manager)
			a.holdsStages = !endsStages
			must(a.reconcile())
		}
	}
	before := s
	before.Update, before.Token, before.Supplied, before.Bad = policy.Replace, "0", s.WasSupplied, false
	if s.SecondToken != "" {
		before.SecondToken = "0"
	}
	w.createOwner("db", before)
	reconcile(s.managers(), false)
	before.Token, before.SecondToken, before.Supplied, before.Bad = s.Token, s.SecondToken, s.Supplied, s.Bad
	w.editOwner(before)
	reconcile(s.managers()[:1], s.Begins == policy.Published)
	w.unwanted = w.secret(s.key()).Data["password.next"]
	w.editOwner(s)
	reconcile(s.managers(), false)
}

// rotate moves on the rotation that res shows, if any. Pods never roll out with the bad password.
func (a *actor) rotate(key client.ObjectKey, res secretkit.Result) (err error) {
	s, rot := specOf(a.owner), res.Rotation("password")
	switch {
	case !s.Staged || a.holdsStages:
		return nil
	case s.ByHand && (rot.Stage == "" || string(res.Data["password"]) == badValue):
		return nil
	case rot.Stage == "":
		return a.callDrive(key, res, nil)
	}
	slices.Reverse(a.seen) // the latest first
	i := slices.IndexFunc(a.seen, func(s *corev1.Secret) bool {
		return s != nil && s.Name == key.Name && sameValues(passwords(s.Data), res.Values("password"))
	})
	if a.world.expect(i >= 0, liveReads, "a rotation is shown from a cache"); i < 0 {
		return nil
	}
	seen := a.seen[i]
	if !s.ByHand {
		return a.callDrive(key, res, seen)
	}
	return a.call(ensuring, func() error {
		a.shown = seen
		if s.Abandon && rot.Stage == policy.Proposed && bytes.Equal(rot.Next["password"], a.world.unwanted) {
			a.abandons = true
			res, err = res.Abandon(ctx, "password")
		} else {
			res, err = res.Advance(ctx, "password")
		}
		if err == nil {
			a.checkResult(key, res)
		}
		return err
	})
}

// passwords returns the current one, and then the others.
func passwords(data map[string][]byte) (all [][]byte) {
	for _, key := range []string{"password", "password.next", "password.previous"} {
		if value, ok := data[key]; ok {
			all = append(all, value)
		}
	}
	return all
}

func stageOf(secret *corev1.Secret) policy.Stage {
	switch {
	case secret.Data["password.next"] != nil:
		return policy.Proposed
	case secret.Data["password.previous"] != nil:
		return policy.Published
	}
	return ""
}

// checkStages allows each write one step of a rotation, and only the one that its actor was shown.
func (a *actor) checkStages(before, after *corev1.Secret, current bool) {
	type state struct{ current, next, previous string }
	stateOf := func(data map[string][]byte, key string) state {
		return state{string(data[key]), string(data[key+".next"]), string(data[key+".previous"])}
	}
	w, was, is := a.world, stateOf(before.Data, "password"), stateOf(after.Data, "password")
	w.expect(!specOf(a.owner).Group || is == stateOf(after.Data, "user"), inStages, "a group is staged in part")
	want := was
	switch {
	case a.shown != nil:
		w.expect(maps.EqualFunc(ownKeys(a.shown.Data), ownKeys(before.Data), bytes.Equal), inStages, "a stage is ended that the caller was not shown")
		want = state{current: was.current}
		if !a.abandons && was.next != "" {
			want = state{current: was.next, previous: was.current}
		}
	case was.next != "" && isOrdered(before, abandon):
		want.next = ""
	case was == state{}:
		want.current = is.current
	case was == state{current: was.current}, was.next != "" && (isUsers(was.next) || isUsers(is.next) || isUsers(was.current) && is.next == ""):
		want.next = is.next
	// Going back keeps both values that clients may have.
	case was.previous != "" && is.current == was.previous && (isUsers(was.current) || isUsers(is.current)):
		want = state{current: was.previous, previous: was.current}
	}
	w.expect(is == want, inStages, "a write skips a stage, repeats one, or loses a value")
	w.expect(is == was || was == state{} || current, currentOwner, "an old copy of the owner moves a rotation")
}

func ownKeys(data map[string][]byte) map[string][]byte {
	own := maps.Clone(data)
	maps.DeleteFunc(own, func(key string, _ []byte) bool { return !strings.HasPrefix(key, "password") })
	return own
}

func isUsers(password string) bool { return password == usersValue || password == badValue }
