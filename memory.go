package secretkit

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/secretkit/secretkit/internal/record"
)

// A memory is what a Writer remembers of an owner and a namespace. It saves requests and retries,
// and does not change what ends up stored.
type memory struct {
	survey  survey
	marking marking // only for the empty namespace
}

// A marking is the state of a Writer's patches of one owner.
type marking struct {
	// turn keeps concurrent calls from making each other's patches conflict.
	turn sync.Mutex
	// refused is true if the owner could not be annotated. An operator whose role lacks the verb
	// then still makes no request at rest.
	refused atomic.Bool
	// roots maps each resourceVersion that a patch has made to the one that the patches began
	// from. Versions with the same root differ only in the library's annotations.
	roots sync.Map
}

func (m *marking) rootOf(version string) string {
	if root, ok := m.roots.Load(version); ok {
		return root.(string)
	}
	return version
}

func (m *marking) patched(from, to string) { m.roots.Store(to, m.rootOf(from)) }

func (t *target) marking() *marking { return &t.memory("").marking }

// onlyMarked reports whether the owner's version differs from the caller's copy only by this
// Writer's patches.
func (t *target) onlyMarked(version string) bool {
	m := t.marking()
	return m.rootOf(version) == m.rootOf(t.owner.Object.GetResourceVersion())
}

// memoryLifetime limits the memory for owners that are gone, and the time until a refused
// request is tried and reported again.
const memoryLifetime = 10 * time.Minute

// A memoryStore holds the memories of one Writer.
type memoryStore struct {
	sync.Mutex
	since   time.Time
	byOwner map[memoryID]*memory
}

type memoryID struct {
	owner     record.Owner
	namespace string
}

// memoryStores maps a weak pointer to a Writer to its *memoryStore. A field would be shared
// by copies of the Writer, which may have other clients.
var memoryStores sync.Map

func (t *target) memory(namespace string) *memory {
	key := weak.Make(t.writer)
	stored, known := memoryStores.LoadOrStore(key, &memoryStore{})
	if !known {
		runtime.AddCleanup(t.writer, func(key weak.Pointer[Writer]) { memoryStores.Delete(key) }, key)
	}
	store, _ := stored.(*memoryStore)
	store.Lock()
	defer store.Unlock()
	if time.Since(store.since) > memoryLifetime {
		store.since = time.Now()
		store.byOwner = map[memoryID]*memory{}
	}
	id := memoryID{t.owner.Owner, namespace}
	if store.byOwner[id] == nil {
		store.byOwner[id] = &memory{}
	}
	return store.byOwner[id]
}
