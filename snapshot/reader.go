package snapshot

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/quiet"
)

// Reader shows one version of each object for as long as it lives. Make one with
// New at the start of each reconcile. It is safe for concurrent use.
//
// It never sees a later write, not even your own, so it must not serve as the
// live read that justifies one.
type Reader struct {
	// A func, since printers that use reflection follow pointers but not funcs.
	memory func() *memory
}

var _ client.Reader = (*Reader)(nil)

type memory struct {
	live   client.Reader
	scheme *runtime.Scheme

	mu      sync.Mutex
	entries map[identity]*entry
}

// An entry is one fetch. Its other fields are fixed once done is closed.
type entry struct {
	done      chan struct{}
	obj       client.Object
	err       error
	abandoned bool
}

// New returns a Reader that has read nothing yet.
// Pass the manager's GetAPIReader(): a cached client would cache every Secret.
func New(live client.Reader) *Reader {
	m := &memory{live: live, scheme: clientgoscheme.Scheme, entries: map[identity]*entry{}}
	if c, ok := live.(interface{ Scheme() *runtime.Scheme }); ok && c.Scheme() != nil {
		m.scheme = c.Scheme()
	}
	return &Reader{memory: func() *memory { return m }}
}

func (r *Reader) open() (*memory, error) {
	if r == nil || r.memory == nil || r.memory().live == nil {
		return nil, errors.New("snapshot has no live reader: use snapshot.New(mgr.GetAPIReader())")
	}
	return r.memory(), nil
}

// Get overwrites obj with a copy of the object as this Reader first saw it.
// On error obj is untouched.
//
// The first call for an object fetches it, with that call's opts, and concurrent
// calls wait for it. A failure, NotFound included, is remembered too, unless it
// came from the end of the caller's own context: then the next caller fetches.
//
// Typed, unstructured and metadata-only reads of one group, version and kind
// share one fetch, so a metadata-only read fetches the whole object.
func (r *Reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	m, err := r.open()
	if err != nil {
		return err
	}
	if isNil(obj) {
		return fmt.Errorf("reading %s: the object to fill is nil", key)
	}
	return m.get(ctx, key, obj, opts...)
}

func (m *memory) get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	id := identify(m.scheme, key, obj)
	seen, err := m.once(ctx, id, func() (client.Object, error) {
		whole := blank(m.scheme, obj)
		return whole, live.About(key.Name, m.live.Get(quiet.Context(ctx), key, whole, opts...))
	})
	if err != nil {
		return err
	}
	return copyInto(obj, seen, id)
}

// once returns what is remembered for id, after calling fetch if nothing is.
// The result is shared, and must not be changed.
func (m *memory) once(ctx context.Context, id identity, fetch func() (client.Object, error)) (client.Object, error) {
	for ctx.Err() == nil {
		m.mu.Lock()
		e, started := m.entries[id]
		if !started {
			e = &entry{done: make(chan struct{})}
			m.entries[id] = e
		}
		m.mu.Unlock()

		if !started {
			m.fill(ctx, id, e, fetch)
			return e.obj, e.err
		}
		select {
		case <-ctx.Done():
		case <-e.done:
			if !e.abandoned {
				return e.obj, e.err
			}
		}
	}
	return nil, ctx.Err()
}

func (m *memory) fill(ctx context.Context, id identity, e *entry, fetch func() (client.Object, error)) {
	e.abandoned = true // stays so if fetch panics
	defer func() {
		if e.abandoned {
			m.mu.Lock()
			delete(m.entries, id)
			m.mu.Unlock()
		}
		close(e.done)
	}()
	e.obj, e.err = fetch()
	// NotFound is an answer that the caller may act on, however late it came.
	e.abandoned = ctx.Err() != nil && client.IgnoreNotFound(e.err) != nil
}

// List asks the server on every call which objects match, and then shows each as
// Get would: in the version that this Reader first saw, which may no longer match
// the selector. An object that was NotFound is left out, and one whose Get failed
// fails the List. Listed objects are remembered, so a later Get makes no request.
//
// A metadata-only list fetches whole objects. On error list is untouched.
func (r *Reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	m, err := r.open()
	if err != nil {
		return err
	}
	if isNil(list) {
		return errors.New("listing: the list to fill is nil")
	}
	whole := blank(m.scheme, list)
	if err := m.live.List(quiet.Context(ctx), whole, opts...); err != nil {
		return err
	}
	var items []runtime.Object
	err = meta.EachListItem(whole, func(item runtime.Object) error {
		listed, ok := item.(client.Object)
		if !ok {
			return fmt.Errorf("listing: %T has no object metadata", item)
		}
		out := blankItem(list, listed)
		id := identify(m.scheme, client.ObjectKeyFromObject(listed), out)
		seen, err := m.once(ctx, id, func() (client.Object, error) { return listed, nil })
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		items = append(items, out)
		return copyInto(out, seen, id)
	})
	if err != nil {
		return err
	}
	list.SetResourceVersion(whole.GetResourceVersion())
	list.SetContinue(whole.GetContinue())
	list.SetRemainingItemCount(whole.GetRemainingItemCount())
	return meta.SetList(list, items)
}
