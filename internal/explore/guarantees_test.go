package explore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// A guarantee is the start of a row in docs/guarantees.md.
type guarantee string

const (
	liveReads    guarantee = `A cache may say "nothing to do", never "go ahead"`
	currentOwner guarantee = "An old copy of the owner can only add"
	policyGate   guarantee = "Policy is the single gate on data"
	storedOnly   guarantee = "Results describe what is stored"
	onlyOurs     guarantee = "Only what we wrote is touched"
	noAbsence    guarantee = "An error is not an absence"
	explicitTake guarantee = "Taking over is explicit"
	guarded      guarantee = "Deletes are guarded"
	noLeak       guarantee = "Values stay in `data`"
	noHidden     guarantee = "No hidden inputs"
)

var guarantees = []guarantee{liveReads, currentOwner, policyGate, storedOnly, onlyOurs, noAbsence, explicitTake, guarded, noLeak, noHidden}

type violation struct {
	guarantee
	what string
}

func (w *world) expect(holds bool, g guarantee, otherwise string) {
	if !holds {
		w.violations = append(w.violations, violation{g, otherwise})
	}
}

// The checks read the record as docs/stored-format.md describes it, and use none of the library's code.
type record struct {
	VersionOf        string
	Managers, Guests map[string]share
}

type share struct {
	Retain   bool
	Versions []string
	Keys     map[string]struct{ Token string }
}

func (r record) retained() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Managers)), func(s share) bool { return s.Retain })
}

func (r record) shares() []share {
	return slices.AppendSeq(slices.Collect(maps.Values(r.Managers)), maps.Values(r.Guests))
}

func (r record) hasToken(token string) bool {
	return slices.ContainsFunc(r.shares(), func(s share) bool { return s.Keys["password"].Token == token })
}

func recordOf(secret *corev1.Secret) (r record) {
	if secret != nil {
		_ = json.Unmarshal([]byte(secret.Annotations["secretkit/record"]), &r) // It may have none.
	}
	return r
}

func (a *actor) judgeGenerator() {
	seen, read := a.read[specOf(a.owner).key()]
	a.world.expect(read, liveReads, "a generator runs with no live read")
	a.world.expect(!read || seen.secret != nil || seen.ownerLives(), explicitTake, "a Secret is generated for an owner that is going")
}

func (a *actor) judgeError(err error) {
	a.world.expect(err == nil || !strings.Contains(err.Error(), marker), noLeak, "an error quotes a value")
}

func (a *actor) judgeEnd(err error) {
	a.judgeError(err)
	a.world.expect(a.task != finalizing || !errors.Is(err, ownership.ErrOwnerGone), guarded, "a finalizer fails because its owner is gone")
	waitsOut := errors.Is(err, secretkit.ErrStale) || errors.Is(err, ownership.ErrOwnerGone)
	a.world.expect(!a.readFailed || a.crashed || a.task == sweeping || err != nil && !waitsOut, noAbsence, "a failed read passes for an answer")
}

func (a *actor) judgeResult(key client.ObjectKey, res secretkit.Result) {
	w := a.world
	w.expect(slices.ContainsFunc(w.history[key], func(stored *corev1.Secret) bool {
		return stored != nil && !slices.ContainsFunc(slices.Collect(maps.Keys(res.Data)), func(k string) bool { return !bytes.Equal(stored.Data[k], res.Data[k]) })
	}), storedOnly, "a Result has values that were never stored together")
	if res.Name != key.Name {
		w.expect(w.secret(client.ObjectKey{Namespace: key.Namespace, Name: res.Name}) != nil, storedOnly, "a confirmed Result names a version that is gone")
		w.handedOut[res.Name] = true
	}
}

func (a *actor) judgeVersion(head client.ObjectKey, name string) {
	_, readVersion := a.read[client.ObjectKey{Namespace: head.Namespace, Name: name}]
	a.world.expect(readVersion || !a.replaced, liveReads, "the version for new values comes from the cache")
}

// judgeWrite is given nil for a Secret that was absent, or is deleted.
func (a *actor) judgeWrite(key client.ObjectKey, before, after *corev1.Secret) {
	w := a.world
	seen, read := a.read[key]
	w.expect(read && (before == nil) == (seen.secret == nil) && (before == nil || before.ResourceVersion == seen.secret.ResourceVersion),
		liveReads, "a write changes a Secret that is not the one that was read live")
	w.expect(!a.readFailed || a.task == sweeping, noAbsence, "a write follows a failed read")
	// What counts is the owner at the live read. An edit after it may rightly come after the write.
	alive := seen.ownerLives()
	current := seen.owner != nil && seen.owner.UID == a.owner.UID && seen.owner.Generation == a.owner.Generation || a.owner.Name == "rival"
	latest := current && seen.owner != nil && seen.owner.Status == a.owner.Status
	if after == nil {
		a.judgeDelete(before, current, latest)
		return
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
		a.judgeData(before.Data, after.Data, was)
	} else if head := is.VersionOf; head != "" {
		_, confirmed := a.read[client.ObjectKey{Namespace: key.Namespace, Name: head}]
		w.expect(confirmed, liveReads, "a version is made of values that were not read live")
	}
	w.expect(!specOf(a.owner).Issued || is.VersionOf != "" || before != nil && before.Data["password"] != nil, policyGate, "an issued value is made again")
}

func (a *actor) judgeData(before, after map[string][]byte, was record) {
	w, s := a.world, specOf(a.owner)
	// A manager that joins with a token of its own rotates once, as docs/values.md says.
	joins := s.SecondToken != "" && len(was.shares()) == 1
	for _, key := range []string{"password", "hash", "extra"} {
		if old, had := before[key]; had && !bytes.Equal(old, after[key]) {
			w.expect(key != "extra" && (key != "password" || s.Update == policy.Replace), policyGate, "a value under None changes")
			w.expect(after[key] != nil && (madeFor(old) != madeFor(after[key]) || joins), policyGate, "a value is replaced again for the same trigger")
			w.expect(key != "password" || !s.Previous || s.Group || bytes.Equal(after["previous"], old), policyGate, "Previous misses the old value")
		}
	}
	w.expect(!s.Group || bytes.Equal(after["password"], after["user"]), policyGate, "a group is written in part")
}

func (a *actor) judgeDelete(secret *corev1.Secret, current, latest bool) {
	w, rec := a.world, recordOf(secret)
	switch a.task {
	case ensuring:
		wanted := false
		for _, share := range recordOf(w.secret(client.ObjectKey{Namespace: secret.Namespace, Name: rec.VersionOf})).Managers {
			wanted = wanted || slices.Index(share.Versions, secret.Name) == 0
		}
		w.expect(rec.VersionOf != "", guarded, "Ensure deletes what is no version")
		w.expect(!wanted || !w.handedOut[secret.Name], guarded, "the current version is deleted, after its name was handed out")
		w.expect(current, currentOwner, "an old copy of the owner deletes a version")
		return
	case pruning:
		w.expect(latest, guarded, "Prune goes by an old copy of the owner")
		w.expect(specOf(a.owner).Versions > 0, guarded, "Prune deletes a generated value")
	default:
		w.expect(!w.lives(secret.Labels[ownership.Label]), guarded, "the Secret of a living owner is cleaned up")
	}
	w.expect(!rec.retained(), guarded, "a retained Secret is deleted")
}

// onlyAdds reports whether all that a write does is add keys and set labels.
func onlyAdds(before, after *corev1.Secret) bool {
	was, is := facts(before), facts(after)
	for fact, value := range was {
		if now, kept := is[fact]; !kept || now != value && !strings.HasPrefix(fact, "label ") {
			return false
		}
	}
	for fact := range is {
		if _, had := was[fact]; had || strings.HasPrefix(fact, "label ") || strings.HasPrefix(fact, "data ") || strings.Contains(fact, "/labels/") {
			continue
		}
		if fact == "record/v" || fact == "record/salt" { // They come with a guest's first key.
			continue
		}
		_, inKeys, _ := strings.Cut(fact, "/keys/")
		key, field, _ := strings.Cut(inKeys, "/")
		if _, old := before.Data[key]; key == "" || old || field == "token" {
			return false
		}
	}
	return true
}

// facts flattens a Secret and its record.
func facts(secret *corev1.Secret) map[string]string {
	all := map[string]string{"owners": fmt.Sprint(len(secret.OwnerReferences)), "immutable": fmt.Sprint(secret.Immutable != nil)}
	for key, value := range secret.Labels {
		all["label "+key] = value
	}
	for key, value := range secret.Data {
		all["data "+key] = string(value)
	}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			if len(value) == 0 {
				all[path] = ""
			}
			for name, member := range value {
				walk(path+"/"+name, member)
			}
		case []any:
			for i, item := range value {
				if strings.HasSuffix(path, "/labels") {
					i = 0
				}
				all[fmt.Sprint(path, "/", item)] = fmt.Sprint(i)
			}
		default:
			all[path] = fmt.Sprint(value)
		}
	}
	var rec map[string]any
	_ = json.Unmarshal([]byte(secret.Annotations["secretkit/record"]), &rec) // It may have none.
	for name, member := range rec {
		walk("record/"+name, member)
	}
	return all
}

// judgeRest runs the operator with no more faults. It has to settle, whatever came before.
func (w *world) judgeRest(sc scenario) {
	if w.owner == nil || w.owner.DeletionTimestamp != nil {
		return
	}
	s := specOf(w.owner)
	var refused bool
	var revision int64
	for range 3 {
		revision = w.cluster.Revision()
		for _, manager := range s.managers() {
			err := w.actor("afterwards", manager).reconcile()
			refused = errors.Is(err, secretkit.ErrImmutable) || errors.Is(err, ownership.ErrOwnedByOther) || errors.Is(err, secretkit.ErrCredentialLost)
			w.expect(err == nil || refused, noHidden, "it keeps failing")
		}
		if revision == w.cluster.Revision() {
			break
		}
	}
	w.expect(revision == w.cluster.Revision(), noHidden, "it keeps writing")
	secret := w.secret(s.key())
	if refused || secret == nil {
		return
	}
	w.expect(string(secret.Data["setting"]) == marker+"/"+s.Setting, noHidden, "a value does not follow its source")
	// A value with no recorded trigger stays, and so does one that None has frozen.
	recorded := !strings.Contains(sc.story.name, "head has lost its record")
	w.expect(!recorded || s.Input == "" || madeFor(secret.Data["hash"]) == s.Input, policyGate, "a change of inputs is lost")
	// A token that goes back is a request only for the manager that carried the last one out.
	shared := s.SecondToken != "" || sc.edited.Renamed && !s.Renamed
	w.expect(!recorded || sc.first.Token == "" || shared || s.Update == policy.None || madeFor(secret.Data["password"]) == s.Token, policyGate, "a rotation is lost")
	if s.Versions > 0 {
		versions := slices.DeleteFunc(w.secrets(), func(v corev1.Secret) bool {
			return recordOf(&v).VersionOf != s.Name || v.Labels[ownership.Label] != string(w.owner.UID)
		})
		w.expect(len(versions) <= s.Versions*len(s.managers()), noHidden, "an old version never expires")
	}
}
