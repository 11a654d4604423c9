package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// watched has the kinds that the examples write.
var watched = []schema.GroupVersionKind{
	{Version: "v1", Kind: "Secret"},
	{Version: "v1", Kind: "ConfigMap"},
	{Version: "v1", Kind: "Service"},
	{Group: "apps", Version: "v1", Kind: "Deployment"},
	{Group: "batch", Version: "v1", Kind: "Job"},
}

// A write is one version that the server stored, or a deletion.
type write struct {
	*object
	before  *object // nil for a creation
	deleted bool
}

type writes []write

func (ws writes) where(keep func(write) bool) writes {
	return slices.DeleteFunc(slices.Clone(ws), func(w write) bool { return !keep(w) })
}

func (ws writes) of(kind string) writes {
	return ws.where(func(w write) bool { return w.GetKind() == kind })
}

// A feed is a watch of one kind, and the objects as far as it has been read.
type feed struct {
	kind   schema.GroupVersionKind
	events watch.Interface
	seen   map[types.UID]*object
}

func (f *feed) emptyList() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(f.kind.GroupVersion().WithKind(f.kind.Kind + "List"))
	return list
}

func (s *demo) watch() {
	for _, kind := range watched {
		f := &feed{kind: kind, seen: map[types.UID]*object{}}
		var err error
		f.events, err = s.client.Watch(s.ctx, f.emptyList(), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		s.must(err)
		s.feeds = append(s.feeds, f)
	}
	s.writes() // what was there already
}

// writes returns every write since the last call, outside the server's own namespaces.
func (s *demo) writes() writes {
	var all writes
	for _, f := range s.feeds {
		list := f.emptyList()
		s.must(s.client.List(s.ctx, list))
		now := map[types.UID]string{}
		for _, obj := range list.Items {
			now[obj.GetUID()] = obj.GetResourceVersion()
		}
		// Events come in order, so the watch passes through the listed state.
		for !maps.EqualFunc(f.seen, now, func(obj *object, version string) bool { return obj.GetResourceVersion() == version }) {
			all = append(all, s.next(f))
		}
	}
	return all.where(func(w write) bool {
		return w.GetNamespace() != metav1.NamespaceSystem && w.GetNamespace() != metav1.NamespaceDefault
	})
}

func (s *demo) next(f *feed) write {
	var event watch.Event
	select {
	case event = <-f.events.ResultChan(): // closed on an interrupt too
	case <-time.After(timeout):
	}
	obj, ok := event.Object.(*object)
	if !ok || event.Type == watch.Error {
		s.must(fmt.Errorf("the watch of each %s broke", f.kind.Kind))
	}
	w := write{obj, f.seen[obj.GetUID()], event.Type == watch.Deleted}
	f.seen[obj.GetUID()] = obj
	if w.deleted {
		delete(f.seen, obj.GetUID())
	}
	return w
}
