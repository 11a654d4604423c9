package explore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// A guarantee is the text of a third-level heading in docs/reference/guarantees.md.
type guarantee string

const (
	liveReads      guarantee = "Every write follows a live read"
	currentOwner   guarantee = "A stale owner can only add keys and set labels"
	policyGate     guarantee = "Only the update policy allows a value to change"
	neverAgain     guarantee = "A lost credential is not generated again"
	inStages       guarantee = "A staged rotation advances one stage at a time"
	recovers       guarantee = "A rotation ends on the user's corrected input"
	serversFirst   guarantee = "Servers accept a value before clients get it"
	gatesHold      guarantee = "A stage waits for its gates unless it is forced"
	staysAbandoned guarantee = "An abandoned rotation goes no further"
	namedOnly      guarantee = "An annotation acts only on the rotation that it names"
	onlyTheWait    guarantee = "Storing a wait changes nothing else"
	storedOnly     guarantee = "A Result contains only stored values"
	onlyOurs       guarantee = "Keys that others wrote are left alone"
	noAbsence      guarantee = "A failed read is never treated as NotFound"
	explicitTake   guarantee = "Existing objects are adopted only on request"
	guarded        guarantee = "Every delete has preconditions"
	neverBack      guarantee = "A copy never goes back to an older source"
	consented      guarantee = "Nothing crosses a namespace without consent"
	noSource       guarantee = "A missing source changes nothing"
	ownHome        guarantee = "Each home keeps to its own Secrets"
	noLeak         guarantee = "Secret values are never printed"
	noHidden       guarantee = "Writes do not depend on process state"
)

var guarantees = []guarantee{
	liveReads, currentOwner, policyGate, neverAgain, inStages, recovers,
	serversFirst, gatesHold, staysAbandoned, namedOnly, onlyTheWait,
	storedOnly, onlyOurs, noAbsence, explicitTake, guarded,
	neverBack, consented, noSource, ownHome, noLeak, noHidden,
}

type violation struct {
	guarantee
	what string
}

func (w *world) expect(holds bool, g guarantee, otherwise string) {
	if !holds {
		w.violations = append(w.violations, violation{g, otherwise})
	}
}

func (a *actor) checkGenerator() {
	seen, read := a.read[specOf(a.owner).key()]
	a.world.expect(read, liveReads, "a generator runs with no live read")
	a.world.expect(!read || seen.secret != nil || seen.ownerLives(), explicitTake, "a Secret is generated for an owner that is going")
}

func (a *actor) checkError(err error) {
	a.world.expect(err == nil || !strings.Contains(err.Error(), marker), noLeak, "an error quotes a value")
}

func (a *actor) checkEnd(err error) {
	a.checkError(err)
	a.world.expect(a.task != finalizing || !errors.Is(err, ownership.ErrOwnerGone), guarded, "a finalizer fails because its owner is gone")
	waitsOut := errors.Is(err, secretkit.ErrStale) || errors.Is(err, ownership.ErrOwnerGone)
	a.world.expect(!a.readFailed || a.crashed || a.task == sweeping || err != nil && !waitsOut, noAbsence, "a failed read passes for an answer")
	a.checkSourceError(err)
}

func (a *actor) checkResult(key client.ObjectKey, res secretkit.Result) {
	w := a.world
	w.expect(slices.ContainsFunc(w.history[key], func(stored *corev1.Secret) bool {
		return stored != nil && holdsAll(stored, res.Data)
	}), storedOnly, "a Result has values that were never stored together")
	w.expect(w.createdBy[key] == w || specOf(a.owner).Guest, ownHome, "a Result is of another home's Secret")
	if res.Name != key.Name {
		w.expect(w.secret(client.ObjectKey{Namespace: key.Namespace, Name: res.Name}) != nil, storedOnly, "a confirmed Result names a version that is gone")
		w.handedOut[res.Name] = true
	}
}

func (a *actor) checkVersion(head client.ObjectKey, name string) {
	_, readVersion := a.read[client.ObjectKey{Namespace: head.Namespace, Name: name}]
	a.world.expect(readVersion || !a.replaced, liveReads, "the version for new values comes from the cache")
}

// checkWrite is given nil for a Secret that was absent, or is deleted.
func (a *actor) checkWrite(key client.ObjectKey, before, after *corev1.Secret) {
	w := a.world
	seen, read := a.read[key]
	w.expect(read && (before == nil) == (seen.secret == nil) && (before == nil || before.ResourceVersion == seen.secret.ResourceVersion),
		liveReads, "a write changes a Secret that is not the one that was read live")
	a.checkHome(key, before, after)
	if a.checkWait(before, after) {
		return
	}
	w.expect(!a.hasFailedRead(key) || a.task == sweeping, noAbsence, "a write follows a failed read")
	// What counts is the owner at the live read. An edit after it may rightly come after the write.
	alive := seen.ownerLives()
	current := seen.owner != nil && seen.owner.UID == a.owner.UID && seen.owner.Generation == a.owner.Generation || a.owner.Name == "rival"
	latest := current && seen.owner != nil && seen.owner.Status == a.owner.Status
	if a.checkDiscard(key, before, after, current, latest) || a.checkRecreation(key, before, after, current) {
		return
	}
	if after == nil {
		a.checkDelete(before, current, latest)
		return
	}
	a.checkSourced(key, before, after)
	if kept := w.secret(copyKey(key)); before == nil && kept != nil {
		w.expect(current && alive, currentOwner, "an old copy of the owner creates a replacement")
		before = kept
	}
	if before == nil {
		a.checkCreation(key, after)
	}
	was, is := recordOf(before), recordOf(after)
	for _, share := range is.shares() {
		for key := range share.Keys {
			w.expect(after.Data[key] != nil, onlyOurs, "a key is removed that a share still lists")
		}
		token := share.Keys["password"].Token
		w.expect(latest || token == "" || was.hasToken(token), currentOwner, "a new token comes from an old status")
	}
	w.expect(latest || !was.retained() || is.retained() || len(is.Managers) == 0, currentOwner, "an old status ends Retain")
	w.expect(!strings.Contains(fmt.Sprint(after.Labels, after.Annotations), marker), noLeak, "metadata holds a value")
	if before != nil {
		_, hadKey := before.Data[theirs]
		_, hadLabel := before.Labels[theirs]
		_, hasLabel := after.Labels[theirs]
		w.expect(hadLabel == hasLabel && (!hadKey || string(after.Data[theirs]) == theirs), onlyOurs, "another's key or label changes")
	}
	if a.task == finalizing {
		w.expect(!alive || current, currentOwner, "the keys of a successor or of a newer spec are removed")
		return
	}
	w.expect(current || before != nil && onlyAdds(before, after), currentOwner, "an old copy of the owner does more than add keys and set labels")
	gains := before == nil || before.Labels[ownership.Label] != after.Labels[ownership.Label] || specOf(a.owner).Guest
	w.expect(alive || !gains, explicitTake, "an owner that is going gains something")
	if before != nil {
		w.expect(before.Labels[ownership.Label] == after.Labels[ownership.Label] || !w.lives(before.Labels[ownership.Label]), explicitTake, "a living owner's Secret is taken")
		a.replaced = a.replaced || !maps.EqualFunc(before.Data, after.Data, bytes.Equal)
		a.checkData(before.Data, after.Data, was)
		if specOf(a.owner).Staged {
			a.checkStages(before, after, current)
			a.checkGates(before, after)
			a.checkOrders(before, after)
		}
	}
	a.checkVersions(before, after)
	w.expect(!specOf(a.owner).Issued || is.VersionOf != "" || before != nil && before.Data["password"] != nil, policyGate, "an issued value is made again")
}

// checkVersions is for the write of a head or of a version.
func (a *actor) checkVersions(before, after *corev1.Secret) {
	w, was, is := a.world, recordOf(before), recordOf(after)
	if is.VersionOf != "" {
		_, readHead := a.read[client.ObjectKey{Namespace: after.Namespace, Name: is.VersionOf}]
		w.expect(readHead || before != nil, liveReads, "a version is made of values that were not read live")
		w.expect(readHead || len(is.Managers) > 0, liveReads, "a version is let go on the word of a cache")
	}
	for _, share := range is.Managers {
		if len(share.Versions) == 0 || was.isCurrent(share.Versions[0]) {
			continue
		}
		if version := w.secret(client.ObjectKey{Namespace: after.Namespace, Name: share.Versions[0]}); version != nil {
			w.expect(holdsAll(after, version.Data), storedOnly, "a head names a version with other values")
		}
	}
}

func holdsAll(secret *corev1.Secret, data map[string][]byte) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(data)), func(key string) bool { return !bytes.Equal(secret.Data[key], data[key]) })
}

func (a *actor) checkData(before, after map[string][]byte, was record) {
	w, s := a.world, specOf(a.owner)
	// A manager that joins with a token of its own rotates once, as docs/reference/shared-secrets.md says.
	joins := s.SecondToken != "" && len(was.shares()) == 1
	for _, key := range []string{"password", "hash", "extra"} {
		old, had := before[key]
		next := after[key]
		if key == "password" && s.Staged { // What counts is the proposal.
			next = after["password.next"]
			had = had && next != nil && before["password.next"] == nil
		}
		if had && !bytes.Equal(old, next) {
			w.expect(key != "extra" && (key != "password" || s.Update == policy.Replace), policyGate, "a value under None changes")
			w.expect(next != nil && (occasion(old) != occasion(next) || joins), policyGate, "a value is replaced again for the same trigger")
			w.expect(key != "password" || !s.Previous || s.Group || bytes.Equal(after["previous"], old), policyGate, "Previous misses the old value")
		}
	}
	w.expect(!s.Group || bytes.Equal(after["password"], after["user"]), policyGate, "a group is written in part")
}

func (a *actor) checkDelete(secret *corev1.Secret, current, latest bool) {
	w, rec := a.world, recordOf(secret)
	switch a.task {
	case ensuring:
		head := client.ObjectKey{Namespace: secret.Namespace, Name: rec.VersionOf}
		wanted := recordOf(w.secret(head)).isCurrent(secret.Name)
		w.expect(len(rec.Managers) == 0, guarded, "a version is deleted that a manager holds")
		w.expect(!recordOf(a.read[head].secret).isCurrent(secret.Name), guarded, "a version is deleted that was read to be current")
		w.expect(rec.VersionOf != "", guarded, "Ensure deletes what is no version")
		w.expect(!wanted || !w.handedOut[secret.Name], guarded, "the current version is deleted, after its name was handed out")
		w.expect(current, currentOwner, "an old copy of the owner deletes a version")
		return
	case pruning:
		w.expect(latest, guarded, "Prune goes by an old copy of the owner")
		w.expect(specOf(a.owner).Versions > 0 || specOf(a.owner).Copy, guarded, "Prune deletes a generated value")
	default:
		w.expect(!w.lives(secret.Labels[ownership.Label]), guarded, "the Secret of a living owner is cleaned up")
		w.expect(!a.ownerMayLive || !specOf(a.owner).Elsewhere, guarded, "a Secret is cleaned up that a successor can reclaim")
	}
	w.expect(!rec.retained(), guarded, "a retained Secret is deleted")
}

// checkRest runs the operator with no more faults. It has to settle, whatever came before.
func (w *world) checkRest(sc scenario) {
	if w.owner == nil || w.owner.DeletionTimestamp != nil {
		return
	}
	s := specOf(w.owner)
	var refused bool
	var revision int64
	for round := range 16 { // A rotation may be under way, with another waiting.
		w.later += time.Minute // An abandoned rotation may start again.
		revision = w.revision()
		if s.Staged {
			w.relent(s.key(), round)
		}
		var tooLate bool
		for _, manager := range s.managers() {
			err := w.actor("afterwards", manager).reconcile()
			refused = errors.Is(err, secretkit.ErrImmutable) || errors.Is(err, ownership.ErrOwnedByOther) || errors.Is(err, secretkit.ErrCredentialLost)
			tooLate = err != nil && isTooLate(w.secret(s.key()))
			w.expect(err == nil || refused || tooLate || s.hasSource() && !w.sourceNow().isOffered(), noHidden, "it keeps failing")
		}
		if revision == w.revision() && !tooLate {
			break
		}
	}
	w.expect(revision == w.revision(), noHidden, "it keeps writing")
	if s.hasSource() && !refused {
		w.checkSourceAtRest(s)
		return
	}
	secret := w.secret(s.key())
	if refused || secret == nil {
		return
	}
	w.expect(string(secret.Data["setting"]) == marker+"/"+s.Setting, noHidden, "a value does not follow its source")
	// A value with no recorded trigger stays, and so does one that None has frozen.
	recorded := !strings.Contains(sc.situation.name, "head has lost its record")
	w.expect(!recorded || s.Input == "" || madeFor(secret.Data["hash"]) == s.Input, policyGate, "a change of inputs is lost")
	// A token that goes back is a request only for the manager that carried the last one out.
	shared := s.SecondToken != "" || sc.edited.Renamed && !s.Renamed
	w.expect(w.secret(copyKey(s.key())) == nil && secret.Type == cmp.Or(s.Type, corev1.SecretTypeOpaque), noHidden, "a recreation never ends")
	password := string(secret.Data["password"])
	// Under None the user's correction is not to be followed.
	if s.Bad || password == badValue && s.Update == policy.None {
		return
	}
	w.expect(len(passwords(secret.Data)) == 1, inStages, "a rotation never ends")
	if w.abandoned != nil && w.abandoned.byPerson { // Whatever is due waits for a day.
		return
	}
	w.expect(password != badValue, recovers, "the password that the user has withdrawn stays")
	w.expect(!recorded || s.Update == policy.None || s.Supplied == (password == usersValue), policyGate, "the user's value is passed over, or stays")
	w.expect(!recorded || s.Update == policy.None || s.Supplied || s.Day < 2 || path.Base(occasion([]byte(password))) == "2", policyGate, "a value outlives MaxAge")
	// A request is used up by the user's value, and by a rotation that is abandoned.
	usedUp := s.Supplied || sc.edited.Abandon && s.Token == sc.first.Token
	w.expect(!recorded || sc.first.Token == "" || shared || usedUp || s.Update == policy.None || madeFor(secret.Data["password"]) == s.Token, policyGate, "a rotation is lost")
	if s.Versions > 0 {
		versions := slices.DeleteFunc(w.secrets(), func(v corev1.Secret) bool {
			return recordOf(&v).VersionOf != s.Name || v.Labels[ownership.Label] != string(w.owner.UID)
		})
		w.expect(len(versions) <= s.Versions*len(s.managers()), noHidden, "an old version never expires")
	}
}
