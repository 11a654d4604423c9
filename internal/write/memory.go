package write

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
)

// A Memory is what one secretkit.Writer remembers between calls, together with those that it has
// made for other clusters. It saves requests and retries, and does not change what ends up stored.
type Memory struct {
	Outages live.Outages

	mu      sync.Mutex
	since   time.Time
	byOwner map[memoryID]*ownerMemory
}

type memoryID struct {
	owner              record.Owner
	cluster, namespace string // empty for what concerns the owner itself
}

type ownerMemory struct {
	survey  survey
	marking marking  // only for the empty namespace
	stalls  sync.Map // the texts that have been reported, likewise
}

// memories maps a weak pointer to its *Memory.
var memories sync.Map

// MemoryOf returns the Memory that lasts as long as *holder. A field would be shared by copies of
// a Writer, which may have other clients.
func MemoryOf[T any](holder *T) *Memory {
	key := weak.Make(holder)
	stored, known := memories.LoadOrStore(key, &Memory{})
	if !known {
		runtime.AddCleanup(holder, func(key weak.Pointer[T]) { memories.Delete(key) }, key)
	}
	return stored.(*Memory)
}

// memoryLifetime limits the memory for owners that are gone, and the time until a refused
// request is tried and reported again.
const memoryLifetime = 10 * time.Minute

func (t *Target) memory(namespace string) *ownerMemory {
	m := t.Host.Memory()
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.since) > memoryLifetime {
		m.since = time.Now()
		m.byOwner = map[memoryID]*ownerMemory{}
	}
	id := memoryID{owner: t.Owner.AtHome(), namespace: namespace}
	if namespace != "" {
		id.cluster = t.Owner.Cluster
	}
	if m.byOwner[id] == nil {
		m.byOwner[id] = &ownerMemory{}
	}
	return m.byOwner[id]
}

func (t *Target) marking() *marking { return &t.memory("").marking }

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

// onlyMarkedSince returns a function that reports whether a version of the owner differs from
// this one only by the Writer's patches.
func (m *marking) onlyMarkedSince(was string) func(version string) bool {
	return func(version string) bool { return m.rootOf(version) == m.rootOf(was) }
}
