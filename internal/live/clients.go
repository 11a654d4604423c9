// Package live makes the library's requests: the uncached reads that justify a
// write, the writes, and the guarded delete. It has the one test for absence, and
// the one place where the server's errors are masked.
package live

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
)

// CheckClients refuses a missing client, and a reader that is known to remember.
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

// isSnapshot goes by the type's name, since ownership may not import snapshot.
func isSnapshot(reader client.Reader) bool {
	t := reflect.TypeOf(reader)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "github.com/secretkit/secretkit/snapshot"
}

// NoWait is the option DisableReadYourWritesConsistency, which controller-runtime has only
// from v0.25. Without it a read waits for the cache to see an earlier write, and a cache
// that filters the Secret out never does.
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
