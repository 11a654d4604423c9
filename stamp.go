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
	"github.com/secretkit/secretkit/snapshot"
)

// Stamp sets a digest of the keys on t, in memory, as digest.Stamp does, so that
// the pods roll when one of them changes. No keys means all declared keys, and no
// stage key. A stage key can be named; an undeclared key is an error.
//
// It calls Confirm before it changes a stamp, and makes no request otherwise; so
// stamp the workload's existing template, and not a new one. Write the workload
// with its resourceVersion. On error t is untouched.
func (r Result) Stamp(ctx context.Context, t *corev1.PodTemplateSpec, name string, keys ...string) (changed bool, err error) {
	s, err := r.stampOf(name, keys)
	if err != nil {
		return false, err
	}
	if t == nil {
		return false, about(r.stored.key(), fault.Invalid.Errorf("the pod template to stamp is nil"))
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

// Including returns a copy of r whose stamps and Digest also cover values of other
// Secrets, such as the user's. So the pods roll when one of those changes, and the digest
// is still keyed with this Secret's salt. The values' order counts, and their names do not.
// Its Confirm confirms them too.
//
// If the operator has no Secret of its own, Ensure one with no Data, for the salt.
func (r Result) Including(values ...snapshot.Value) Result {
	r.extras = r.extras.with(func(e *extras) { e.values = slices.Concat(e.values, values) })
	return r
}

// IncludingDigest is Including for any other content, such as digest.OfConfigMap gives.
// Confirm cannot check that content.
func (r Result) IncludingDigest(digests ...digest.Digest) Result {
	r.extras = r.extras.with(func(e *extras) { e.digests = slices.Concat(e.digests, digests) })
	return r
}

// ReplacingChecksum returns a copy of r for pods that your earlier code rolled by an
// annotation of its own. value is what that code would give it for today's content.
// While a template has that value, it counts as stamped and is left as it is. At the
// first change, when the pods roll anyway, the stamp takes the annotation's place.
//
// WARNING: until then, a change that value does not cover rolls nothing. Pass a value
// that covers all that you stamp, or use a stamp of another name for the rest.
func (r Result) ReplacingChecksum(annotation, value string) Result {
	r.extras = r.extras.with(func(e *extras) { e.checksum = checksum{annotation, value} })
	return r
}

// extras is what the caller has added to a Result's stamps. Nil is none.
type extras struct {
	values   []snapshot.Value
	digests  []digest.Digest
	checksum checksum
}

type checksum struct{ key, value string }

func (e *extras) get() extras {
	if e == nil {
		return extras{}
	}
	return *e
}

func (e *extras) with(change func(*extras)) *extras {
	next := e.get()
	change(&next)
	return &next
}

func (r Result) digest(keys []string) digest.Digest {
	content := pick(r.stored.secret.Data, keys)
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

// A stamp is what pods have to have for some content.
type stamp struct {
	name     string
	digest   digest.Digest
	checksum checksum // as good as the digest, unless it is zero
}

func (r Result) stampOf(name string, keys []string) (stamp, error) {
	if r.stored == nil {
		return stamp{}, errEmptyResult
	}
	if r.lacksSalt() {
		return stamp{}, about(r.stored.key(), fault.Preconditions.Errorf("it has no salt to key a digest with; use Ensure, and check the cluster's mutating webhooks"))
	}
	if len(keys) == 0 {
		keys = r.stored.keys
	} else if key, ok := undeclared(keys, r.stored.staged.plus(r.stored.keys)); ok {
		return stamp{}, about(r.stored.key(), fault.Invalid.Errorf("key %.260q is not among the declared keys %q", key, r.stored.keys))
	}
	s := stamp{name, r.digest(keys), r.extras.get().checksum}
	// No earlier code has put a stage key into its checksum.
	if s.checksum.key != "" && len(pick(pick(r.stored.secret.Data, keys), r.stored.staged.plus(nil))) > 0 {
		s.checksum.value = ""
	}
	return s, nil
}

// lacksSalt reports whether a digest would let anyone test guesses at an included value.
func (r Result) lacksSalt() bool { return len(r.stored.salt) == 0 && len(r.extras.get().values) > 0 }

func (s stamp) hasChecksum(annotations map[string]string) bool {
	return s.checksum.value != "" && annotations[s.checksum.key] == s.checksum.value
}

func (s stamp) isOn(annotations map[string]string) bool {
	var t corev1.PodTemplateSpec
	t.Annotations = annotations
	return s.hasChecksum(annotations) || digest.Stamped(&t, s.name, s.digest)
}

// added returns wanted with the stamp in it, or with the checksum if the stored template has that.
func (s stamp) added(wanted, stored map[string]string) map[string]string {
	var t corev1.PodTemplateSpec
	t.Annotations = maps.Clone(wanted)
	if s.hasChecksum(stored) {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, s.checksum.key, s.checksum.value)
	} else {
		digest.Stamp(&t, s.name, s.digest)
	}
	return t.Annotations
}
