package plan

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
)

// A draft is the next version of a Secret while it is being built. It holds only what will be
// stored. Its maps and slices start as those of the stored Secret, so they are replaced and never
// modified.
type draft struct {
	own.Object
	kind       corev1.SecretType
	immutable  *bool
	data       map[string][]byte
	origins    map[string]record.Origin
	overwrites []record.Overwrite // to add to the stored ones
	changed    bool
}

func draftOf(s *Secret) draft {
	return draft{Object: s.object(), kind: s.Type, immutable: s.Immutable, data: s.Data, origins: s.Origins}
}

func (d *draft) setData(data map[string][]byte) {
	d.data = data
	d.changed = true
}

func (d *draft) setAnnotation(key, value string) {
	d.Annotations = labels.Merge(d.Annotations, labels.Set{key: value})
	d.changed = true
}

func (d *draft) removeAnnotation(key string) {
	if _, set := d.Annotations[key]; set {
		d.Annotations = maps.Clone(d.Annotations)
		delete(d.Annotations, key)
		d.changed = true
	}
}

// finish completes p from the draft. This is the one place where a plan encodes the record.
func (d *draft) finish(in *Input, p Plan) (Plan, error) {
	if !d.changed {
		p.Change = p.Change.unwritten()
		return p, nil
	}
	annotations, err := d.encode()
	if err != nil {
		return p.failed(err)
	}
	next := *in.Stored.Secret
	next.Labels, next.Annotations, next.OwnerReferences = d.Labels, annotations, d.OwnerReferences
	next.Type, next.Immutable, next.Data = d.kind, d.immutable, d.data
	p.Next = &Secret{&next, d.Record, record.Listed(d.origins, &d.Record)}
	p.Needs |= needsOfWrite(in, p.Next, p.Change)
	p.Change = p.Change.written(in, p.Next)
	return p, nil
}

// failed returns what a planner returns with an error.
func (p *Plan) failed(err error) (Plan, error) { return Plan{Needs: p.Needs}, err }
