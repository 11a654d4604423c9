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

// Reader is a client.Reader that always returns the version of an object that it read first.
// Create one with [New] at the start of each reconcile. It is safe for concurrent use.
//
// A Reader does not see later writes, not even your own, so a secretkit.Writer refuses one as
// its Live field.
type Reader struct {
	// state is a func because printers that use reflection follow pointers but not funcs.
	state func() *readerState
	from  *origin // nil unless it was made by From
}

var _ client.Reader = (*Reader)(nil)

type readerState struct {
	live   client.Reader
	scheme *runtime.Scheme

	mu      sync.Mutex
	entries map[identity]*entry
}

// An entry is the result of one fetch. Its other fields do not change once done is closed.
type entry struct {
	done      chan struct{}
	obj       client.Object
	err       error
	abandoned bool
}

// New returns a Reader that has read nothing yet. Pass mgr.GetAPIReader() as live. A cached
// client would cache every Secret.
func New(live client.Reader) *Reader {
	m := &readerState{live: live, scheme: clientgoscheme.Scheme, entries: map[identity]*entry{}}
	if c, ok := live.(interface{ Scheme() *runtime.Scheme }); ok && c.Scheme() != nil {
		m.scheme = c.Scheme()
	}
	return &Reader{state: func() *readerState { return m }}
}

func (r *Reader) open() (*readerState, error) {
	if r == nil || r.state == nil || r.state().live == nil {
		return nil, errors.New("snapshot has no live reader: use snapshot.New(mgr.GetAPIReader())")
	}
	return r.state(), nil
}

// Get overwrites obj with a copy of the object as this Reader first saw it. On error obj is
// untouched.
//
// The first call for an object fetches it with that call's opts, and concurrent calls wait for
// the result. Errors are remembered too, including NotFound. The exception is a fetch that
// fails because the caller's context is done: the next call then fetches again.
//
// Typed, unstructured and metadata-only reads of one group, version and kind share one fetch,
// so a metadata-only read fetches the whole object.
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

func (m *readerState) get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	id := identify(m.scheme, key, obj)
	seen, err := m.fetchOnce(ctx, id, func() (client.Object, error) {
		whole := emptyFull(m.scheme, obj)
		return whole, live.About(key.Name, m.live.Get(quiet.Context(ctx), key, whole, opts...))
	})
	if err != nil {
		return err
	}
	return copyInto(obj, seen, id)
}

// fetchOnce returns the remembered result for id, and calls fetch if there is none. The object
// is shared, so the caller must not change it.
func (m *readerState) fetchOnce(ctx context.Context, id identity, fetch func() (client.Object, error)) (client.Object, error) {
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

func (m *readerState) fill(ctx context.Context, id identity, e *entry, fetch func() (client.Object, error)) {
	e.abandoned = true // stays true if fetch panics
	defer func() {
		if e.abandoned {
			m.mu.Lock()
			delete(m.entries, id)
			m.mu.Unlock()
		}
		close(e.done)
	}()
	e.obj, e.err = fetch()
	// Remember NotFound even if ctx is done, because the caller may act on it.
	e.abandoned = ctx.Err() != nil && client.IgnoreNotFound(e.err) != nil
}

// List asks the API server on every call which objects match. It returns each object as Get
// would, in the version that this Reader first saw, even if that version does not match the
// selector. It leaves out an object for which Get returned NotFound, and fails if Get failed
// for a listed object. It remembers the listed objects, so a later Get makes no request.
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
	whole := emptyFull(m.scheme, list)
	if err := m.live.List(quiet.Context(ctx), whole, opts...); err != nil {
		return err
	}
	var items []runtime.Object
	err = meta.EachListItem(whole, func(item runtime.Object) error {
		listed, ok := item.(client.Object)
		if !ok {
			return fmt.Errorf("listing: %T has no object metadata", item)
		}
		out := emptyItem(list, listed)
		id := identify(m.scheme, client.ObjectKeyFromObject(listed), out)
		seen, err := m.fetchOnce(ctx, id, func() (client.Object, error) { return listed, nil })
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
