package snapshot

import (
	"context"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/quiet"
)

// pageSize bounds how many Secrets' annotations are in memory during a list.
const pageSize = 250

// A store is the reflector's store for the Secrets of one namespace, or of all namespaces. It
// keeps their versions only to find what changed while the watch was disconnected.
type store struct {
	api       metadata.ResourceInterface
	namespace string
	changed   func(client.ObjectKey)
	synced    chan struct{} // closed after the first list

	mu       sync.Mutex
	versions map[client.ObjectKey]string // nil before the first list
	listErr  error
}

func newStore(api metadata.ResourceInterface, namespace string, changed func(client.ObjectKey)) *store {
	return &store{api: api, namespace: namespace, changed: changed, synced: make(chan struct{})}
}

func (s *store) run(ctx context.Context) {
	source := &toolscache.ListWatch{
		// Use ctx, because the context that the reflector passes is never cancelled.
		ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return s.list(ctx) },
		WatchFuncWithContext: s.api.Watch,
	}
	toolscache.NewReflectorWithOptions(source, &metav1.PartialObjectMetadata{}, s, toolscache.ReflectorOptions{
		Name: "snapshot.Watcher/" + s.namespace, TypeDescription: "Secret metadata",
	}).RunWithContext(ctx)
}

// list is used when the server cannot stream the initial list. It does its own paging, because
// the reflector's pager strips nothing until it has every page. That pager also asks for
// resourceVersion 0, for which the server ignores the limit.
func (s *store) list(ctx context.Context) (runtime.Object, error) {
	all := &metav1.PartialObjectMetadataList{}
	opts := metav1.ListOptions{Limit: pageSize}
	for {
		page, err := s.api.List(quiet.Context(ctx), opts)
		s.mu.Lock()
		s.listErr = err
		s.mu.Unlock()
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			all.Items = append(all.Items, *strip(&page.Items[i]))
		}
		opts.Continue = page.Continue
		if opts.Continue == "" {
			all.ResourceVersion = page.ResourceVersion
			return all, nil
		}
	}
}

func (s *store) listError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listErr
}

// Transformer strips each Secret of a streamed list as it arrives.
func (s *store) Transformer() toolscache.TransformFunc {
	return func(obj any) (any, error) {
		secret, err := asMetadata(obj)
		if err != nil {
			return nil, err
		}
		return strip(secret), nil
	}
}

func strip(secret *metav1.PartialObjectMetadata) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Namespace: secret.Namespace, Name: secret.Name, UID: secret.UID, ResourceVersion: secret.ResourceVersion,
	}}
}

func asMetadata(obj any) (*metav1.PartialObjectMetadata, error) {
	secret, ok := obj.(*metav1.PartialObjectMetadata)
	if !ok {
		return nil, fmt.Errorf("got a %T in place of a Secret's metadata", obj)
	}
	return secret, nil
}

// version identifies one state of a Secret. It includes the UID, because resourceVersions
// repeat after etcd is restored.
func version(secret *metav1.PartialObjectMetadata) string {
	return string(secret.UID) + "/" + secret.ResourceVersion
}

func (s *store) Add(obj any) error    { return s.record(obj, true) }
func (s *store) Update(obj any) error { return s.record(obj, true) }
func (s *store) Delete(obj any) error { return s.record(obj, false) }
func (s *store) Resync() error        { return nil }

func (s *store) record(obj any, exists bool) error {
	secret, err := asMetadata(obj)
	if err != nil {
		return err
	}
	key := client.ObjectKeyFromObject(secret)
	s.mu.Lock()
	defer s.mu.Unlock()
	if exists {
		s.versions[key] = version(secret)
	} else {
		delete(s.versions, key)
	}
	s.changed(key)
	return nil
}

// Replace stores a complete list, and reports each Secret that differs from the previous state.
func (s *store) Replace(list []any, _ string) error {
	next := make(map[client.ObjectKey]string, len(list))
	for _, obj := range list {
		secret, err := asMetadata(obj)
		if err != nil {
			return err
		}
		next[client.ObjectKeyFromObject(secret)] = version(secret)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.versions
	s.versions = next
	if last == nil {
		close(s.synced)
		return nil
	}
	for key, now := range next {
		if last[key] != now {
			s.changed(key)
		}
		delete(last, key)
	}
	for key := range last {
		s.changed(key)
	}
	return nil
}
