// Package live makes the library's API requests: the uncached reads that precede a write,
// the writes, and deletes with preconditions. It is the only place that decides whether a
// 404 means that an object is missing, and that redacts the API server's errors.
package live

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
)

// CheckClients returns an error if a client is nil, or if reader is known to be a cache.
func CheckClients(c client.Client, reader client.Reader) error {
	if c == nil {
		return fault.Invalid.Errorf("field Client is nil; set it to mgr.GetClient()")
	}
	if reader == nil {
		return fault.Invalid.Errorf("field Live is nil; set it to mgr.GetAPIReader()")
	}
	if _, ok := reader.(cache.Informers); ok || isSnapshot(reader) {
		return fault.Invalid.Errorf("field Live is a %T, which remembers what it read; set it to mgr.GetAPIReader()", reader)
	}
	return nil
}

// isSnapshot checks the type's package path, because package ownership must not import
// package snapshot.
func isSnapshot(reader client.Reader) bool {
	t := reflect.TypeOf(reader)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "github.com/secretkit/secretkit/snapshot"
}

// NoWait sets the option DisableReadYourWritesConsistency, which exists only in
// controller-runtime v0.25 and later. Without it, a read waits for the cache to see an
// earlier write, which never happens if the cache filters the Secret out.
type NoWait struct{}

var (
	getNoWait    = noWaitSetter[client.GetOptions]()
	listNoWait   = noWaitSetter[client.ListOptions]()
	updateNoWait = noWaitSetter[client.UpdateOptions]()
)

func noWaitSetter[Options client.GetOptions | client.ListOptions | client.UpdateOptions]() func(*Options) {
	field, ok := reflect.TypeFor[Options]().FieldByName("DisableReadYourWritesConsistency")
	return func(opts *Options) {
		if ok {
			reflect.ValueOf(opts).Elem().FieldByIndex(field.Index).SetBool(true)
		}
	}
}

// ApplyToGet implements client.GetOption.
func (NoWait) ApplyToGet(opts *client.GetOptions) { getNoWait(opts) }

// ApplyToList implements client.ListOption.
func (NoWait) ApplyToList(opts *client.ListOptions) { listNoWait(opts) }

// ApplyToUpdate implements client.UpdateOption.
func (NoWait) ApplyToUpdate(opts *client.UpdateOptions) { updateNoWait(opts) }
