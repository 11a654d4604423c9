// Package live makes the library's API requests: the uncached reads that precede a write,
// the writes, and deletes with preconditions. It is the only place that decides whether a
// 404 means that an object is missing, and that redacts the API server's errors.
package live

import (
	"reflect"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
)

// CheckClients returns an error if a client is nil, or if reader is known to be a cache.
func CheckClients(c client.Client, reader client.Reader) error {
	if r := (Secrets{c, reader}).remote(); r != nil && r.err != nil {
		return r.err
	}
	if c == nil {
		return fault.Invalid.Errorf("field Client is nil; set it to mgr.GetClient()")
	}
	if reader == nil {
		return fault.Invalid.Errorf("field Live is nil; set it to mgr.GetAPIReader()")
	}
	if remembers(reflect.ValueOf(reader)) {
		return fault.Invalid.Errorf("field Live is a %T, which remembers what it read; set it to mgr.GetAPIReader()", reader)
	}
	return nil
}

// remembers reports whether reader is a cache, a snapshot.Reader, or a client of
// controller-runtime that reads from one, as mgr.GetClient() does. It does not look into
// other wrappers, which may hold a cache and not read from it.
func remembers(reader reflect.Value) bool {
	if !reader.IsValid() {
		return false
	}
	t := describe(reader.Type())
	return t.remembers || slices.ContainsFunc(t.wraps, func(field int) bool {
		return !reader.IsNil() && remembers(reader.Elem().Field(field).Elem())
	})
}

type readerType struct {
	remembers bool
	wraps     []int // the fields that hold other readers
}

// readerTypes saves the results of describe, which every call of the library needs.
var readerTypes sync.Map

func describe(t reflect.Type) readerType {
	if known, ok := readerTypes.Load(t); ok {
		return known.(readerType)
	}
	reader := reflect.TypeFor[client.Reader]()
	d := readerType{remembers: t.Implements(reflect.TypeFor[cache.Informers]())}
	if t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct {
		switch t.Elem().PkgPath() {
		case "github.com/secretkit/secretkit/snapshot": // Package ownership must not import it.
			d.remembers = true
		case reader.PkgPath():
			for i := range t.Elem().NumField() {
				if field := t.Elem().Field(i).Type; field.Kind() == reflect.Interface && field.Implements(reader) {
					d.wraps = append(d.wraps, i)
				}
			}
		}
	}
	readerTypes.Store(t, d)
	return d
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
