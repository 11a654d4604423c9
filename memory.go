package secretkit

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"k8s.io/apimachinery/pkg/types"
)

// A memory is what a Writer remembers of an owner and a namespace. It only saves requests, and
// no Secret is written or deleted on its word.
type memory struct {
	survey survey
	// markRefused is true if the owner could not be annotated. An operator whose role lacks the
	// verb then still makes no request at rest.
	markRefused atomic.Bool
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
	owner     types.UID
	namespace string
}

// memoryStores maps a weak pointer to a Writer to its *memoryStore. A field would be shared
// by copies of the Writer, which may have other clients.
var memoryStores sync.Map

func (t *target) memory() *memory {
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
	id := memoryID{t.owner.UID, t.key.Namespace}
	if store.byOwner[id] == nil {
		store.byOwner[id] = &memory{}
	}
	return store.byOwner[id]
}
