package snapshot

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Cached returns all that w keeps about each Secret.
func (w *Watcher) Cached() []string {
	var entries []string
	for _, s := range w.stores {
		s.mu.Lock()
		for key, kept := range s.versions {
			entries = append(entries, fmt.Sprintf("%#v %#v", key, kept))
		}
		s.mu.Unlock()
	}
	return entries
}

// Referrers returns whom src enqueues for a Secret.
func Referrers(ctx context.Context, src source.Source, secret client.ObjectKey) (keys []string, err error) {
	err = src.(*listener).index.each(ctx, secret.String(), func(obj client.Object) {
		keys = append(keys, client.ObjectKeyFromObject(obj).String())
	})
	return keys, err
}
