package secretkit

import (
	"context"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/snapshot"
)

// Stamp sets a rollout annotation (a stamp) on the pod template t, in memory, so that the
// pods roll when the value of one of the keys changes. The annotation holds a digest of the
// keys. name distinguishes stamps on the same template; see [digest.Stamp].
//
// With no keys, the stamp covers all declared keys and no stage keys (see [Rotation]). You
// can name a stage key explicitly. Naming an undeclared key is an error.
//
// Stamp calls [Result.Confirm] before it changes the annotation, and makes no request
// otherwise. To avoid that request on every reconcile, pass the workload's existing
// template rather than a new one. Then write the workload with its resourceVersion. On
// error t is unchanged.
func (r Result) Stamp(ctx context.Context, t *corev1.PodTemplateSpec, name string, keys ...string) (changed bool, err error) {
	s, err := r.stampOf(name, keys)
	if err != nil {
		return false, err
	}
	if t == nil {
		return false, wrapSecretError(r.stored.key(), fault.Invalid.Errorf("the pod template to stamp is nil"))
	}
	if s, err = s.forTemplate(ctx, t.Annotations, false); err != nil {
		return false, err
	}
	if s.isOn(t.Annotations) {
		return false, nil
	}
	if err := r.Confirm(ctx); err != nil {
		return false, err
	}
	delete(t.Annotations, s.checksum.key)
	return digest.Stamp(t, name, s.digest), nil
}

// Including returns a copy of r whose stamps, Digest and Confirm also cover values from
// other Secrets, such as one that the user provides. The pods then also roll when one of
// those values changes. The digest is still keyed with the salt of r's Secret. It depends
// on the order of the values, but not on their names.
//
// If the operator has no Secret of its own, call [Writer.Ensure] with no Data to get one
// that holds a salt.
func (r Result) Including(values ...snapshot.Value) Result {
	r.extras = r.extras.with(func(e *stampExtras) { e.values = slices.Concat(e.values, values) })
	return r
}

// IncludingDigest is like [Result.Including] for any other content, such as the result of
// [digest.OfConfigMap]. [Result.Confirm] cannot check that content.
func (r Result) IncludingDigest(digests ...digest.Digest) Result {
	r.extras = r.extras.with(func(e *stampExtras) { e.digests = slices.Concat(e.digests, digests) })
	return r
}

// stampExtras holds what the caller has added to a Result's stamps. A nil pointer means
// nothing.
type stampExtras struct {
	values   []snapshot.Value
	digests  []digest.Digest
	checksum checksum
}

func (e *stampExtras) get() stampExtras {
	if e == nil {
		return stampExtras{}
	}
	return *e
}

func (e *stampExtras) with(change func(*stampExtras)) *stampExtras {
	next := e.get()
	change(&next)
	return &next
}

func (r Result) digest(keys []string) digest.Digest {
	content := pick(r.stored.secret.Data, keys)
	if origins := record.Origins(r.stored.secret); origins != nil {
		for _, key := range keys {
			if n := origins[key].Returns; n > 0 {
				content["/returns/"+key] = []byte(strconv.Itoa(n))
			}
		}
	}
	for i, value := range r.extras.get().values {
		if value.Found() {
			content["/"+strconv.Itoa(i)] = value.Bytes() // no data key has a slash
		}
	}
	for i, d := range r.extras.get().digests {
		content["/digest/"+strconv.Itoa(i)] = d[:]
	}
	return digest.Keyed(r.stored.salt, content)
}

// A stamp is the annotation that pods must have for some content.
type stamp struct {
	from     Result
	name     string
	keys     []string
	digest   digest.Digest
	checksum checksum // if set, accepted in place of the digest; see forTemplate
	note     checksumNote
}

func (r Result) stampOf(name string, keys []string) (stamp, error) {
	if r.stored == nil {
		return stamp{}, errEmptyResult
	}
	if r.lacksSalt() {
		return stamp{}, wrapSecretError(r.stored.key(), fault.Preconditions.Errorf("it has no salt to key a digest with; use Ensure, and check the cluster's mutating webhooks"))
	}
	named := keys
	if len(keys) == 0 {
		keys = r.stored.keys
	} else if key, ok := undeclared(keys, r.stored.staged.appendStageKeys(r.stored.keys)); ok {
		return stamp{}, wrapSecretError(r.stored.key(), fault.Invalid.Errorf("key %.260q is not among the declared keys %q", key, r.stored.keys))
	}
	s := stamp{from: r, name: name, keys: keys, digest: r.digest(keys), checksum: r.extras.get().checksum}
	if s.checksum.value == "" {
		return s, nil
	}
	s.note = s.noteFor(named)
	// The caller's old checksum cannot have covered a stage key.
	if len(pick(pick(r.stored.secret.Data, keys), r.stored.staged.appendStageKeys(nil))) > 0 {
		s.checksum.value = ""
	}
	return s, nil
}

// lacksSalt reports whether a digest would let anyone test guesses at an included value.
func (r Result) lacksSalt() bool { return len(r.stored.salt) == 0 && len(r.extras.get().values) > 0 }

func (s stamp) isOn(annotations map[string]string) bool {
	var t corev1.PodTemplateSpec
	t.Annotations = annotations
	return s.hasChecksum(annotations) || digest.Stamped(&t, s.name, s.digest)
}

// addTo returns a copy of wanted with the stamp. If the stored template has the caller's
// old checksum, it adds that checksum instead.
func (s stamp) addTo(wanted, stored map[string]string) map[string]string {
	var t corev1.PodTemplateSpec
	t.Annotations = maps.Clone(wanted)
	if s.hasChecksum(stored) {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, s.checksum.key, s.checksum.value)
	} else {
		digest.Stamp(&t, s.name, s.digest)
	}
	return t.Annotations
}
