// Package stamp computes the rollout annotations of a stored Secret, sets them on pod templates,
// and says whether a workload's pods have them.
package stamp

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/names"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/write"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// Content is what a stamp can cover.
type Content struct {
	Stored *write.Stored
	// Name is the name by which pods refer to the Secret.
	Name string
	// Verdicts are those of the call that returned Stored.
	Verdicts []policy.Verdict
	Extras
}

// Extras is what the caller has added to the stamps of a Secret.
type Extras struct {
	Values   []snapshot.Value
	Digests  []digest.Digest
	Checksum Checksum
}

// Confirm implements secretkit.Result.Confirm.
func (c Content) Confirm(ctx context.Context) error {
	for _, value := range c.Values {
		if err := value.Confirm(ctx); err != nil {
			return err
		}
	}
	return c.Stored.Confirm(ctx)
}

// Digest implements secretkit.Result.Digest.
func (c Content) Digest() digest.Digest {
	if c.lacksSalt() {
		return digest.Digest{}
	}
	return c.digestOf(c.Stored.Declared().Keys)
}

// lacksSalt reports whether a digest would let anyone test guesses at an included value.
func (c Content) lacksSalt() bool { return len(c.Stored.Salt()) == 0 && len(c.Values) > 0 }

func (c Content) digestOf(keys []string) digest.Digest {
	content := plan.Pick(c.Stored.Secret().Data, keys)
	for _, key := range keys {
		if n := c.Stored.Returns(key); n > 0 {
			content["/returns/"+key] = []byte(strconv.Itoa(n))
		}
	}
	for i, value := range c.Values {
		if value.Found() {
			content["/"+strconv.Itoa(i)] = value.Bytes() // no data key has a slash
		}
	}
	for i, d := range c.Digests {
		content["/digest/"+strconv.Itoa(i)] = d[:]
	}
	return digest.Keyed(c.Stored.Salt(), content)
}

// A Stamp is the annotation that pods must have for some content.
type Stamp struct {
	of       Content
	name     string
	keys     []string
	allKeys  bool // the caller named none
	digest   digest.Digest
	checksum Checksum // if set, accepted in place of the digest; see ForTemplate
	note     checksumNote
}

// Stamp returns the stamp with this name for the named keys, or for all declared keys if none are
// named.
func (c Content) Stamp(name string, named []string) (Stamp, error) {
	if c.lacksSalt() {
		return Stamp{}, c.Stored.Wrap(fault.Preconditions.Errorf("it has no salt to key a digest with; use Ensure, and check the cluster's mutating webhooks"))
	}
	declared, keys := c.Stored.Declared(), named
	if len(named) == 0 {
		keys = declared.Keys
	} else if key, ok := plan.Undeclared(named, declared.All()); ok {
		return Stamp{}, c.Stored.Wrap(fault.Invalid.Errorf("key %.260q is not among the declared keys %q", key, declared.Keys))
	}
	s := Stamp{of: c, name: name, keys: keys, allKeys: len(named) == 0, digest: c.digestOf(keys), checksum: c.Checksum}
	if s.checksum.Value == "" {
		return s, nil
	}
	s.note = s.noteFor(named)
	// The caller's old checksum cannot have covered a stage key.
	if len(plan.Pick(plan.Pick(c.Stored.Secret().Data, keys), declared.StageKeys())) > 0 {
		s.checksum.Value = ""
	}
	return s, nil
}

// SetOn implements secretkit.Result.Stamp.
func (s Stamp) SetOn(ctx context.Context, t *corev1.PodTemplateSpec) (changed bool, err error) {
	if t == nil {
		return false, s.of.Stored.Wrap(fault.Invalid.Errorf("the pod template to stamp is nil"))
	}
	if s, err = s.ForTemplate(ctx, t.Annotations, false); err != nil || s.IsOn(t.Annotations) {
		return false, err
	}
	if err := s.of.Confirm(ctx); err != nil {
		return false, err
	}
	t.Annotations = s.AddTo(t.Annotations, t.Annotations)
	delete(t.Annotations, s.checksum.Key)
	return true, nil
}

// IsOn reports whether the annotations of a pod or a template have the stamp.
func (s Stamp) IsOn(annotations map[string]string) bool {
	return s.hasChecksum(annotations) || s.HasDigest(annotations)
}

// HasDigest is like IsOn, and does not accept the caller's checksum.
func (s Stamp) HasDigest(annotations map[string]string) bool {
	return annotations[names.StampKey(s.name)] == s.digest.String()
}

// AddTo returns a copy of wanted with the stamp and the reason for it. If the stored template has
// the caller's old checksum, it adds that checksum instead.
func (s Stamp) AddTo(wanted, stored map[string]string) map[string]string {
	if s.hasChecksum(stored) {
		return labels.Merge(wanted, labels.Set{s.checksum.Key: s.checksum.Value})
	}
	key, evidence := names.ChangeKey(s.name), s.evidenceFor(stored)
	annotations := labels.Merge(wanted, labels.Set{names.StampKey(s.name): s.digest.String(), key: evidence})
	if evidence == "" {
		delete(annotations, key)
	}
	return annotations
}
