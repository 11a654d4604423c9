package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/internal/fault"
)

// WatchOptions configures a [Watcher].
type WatchOptions struct {
	// Namespaces limits where Secrets are watched. Empty means all namespaces. The operator
	// needs list and watch on secrets in each. A change to a Secret in any other namespace
	// enqueues nothing.
	Namespaces []string
}

// Watcher enqueues the resources that refer to a Secret when that Secret changes. One Watcher
// serves any number of controllers, with one watch per namespace.
//
// It requests only metadata from the API server. It keeps only the name, UID and
// resourceVersion, because kubectl apply copies a Secret's data into an annotation. It does
// not add a Secret informer to the manager's cache or change an existing one.
type Watcher struct {
	mgr    manager.Manager
	stores []*store // one for each namespace

	started     chan struct{} // closed when the first source starts
	markStarted func()

	mu        sync.RWMutex
	listeners []*listener
}

// NewWatcher creates a Watcher and adds it to mgr. The watch starts with the first controller
// that uses it, so it does not run on a standby replica. It stops with mgr.
func NewWatcher(mgr manager.Manager, opts WatchOptions) (*Watcher, error) {
	if mgr == nil {
		return nil, fault.Invalid.Errorf("watching Secrets: the manager is nil")
	}
	namespaces, err := opts.namespaces()
	if err != nil {
		return nil, err
	}
	api, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, fmt.Errorf("watching Secrets: %w", err)
	}
	w := &Watcher{mgr: mgr, started: make(chan struct{})}
	w.markStarted = sync.OnceFunc(func() { close(w.started) })
	secrets := api.Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
	for _, namespace := range namespaces {
		w.stores = append(w.stores, newStore(secrets.Namespace(namespace), namespace, w.changed))
	}
	if err := mgr.Add(runner{w}); err != nil {
		return nil, fmt.Errorf("watching Secrets: %w", err)
	}
	return w, nil
}

func (o WatchOptions) namespaces() ([]string, error) {
	var names []string
	for _, name := range o.Namespaces {
		// Splitting a flag at commas leaves spaces and blanks.
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fault.Invalid.Errorf("watching Secrets: %q is not a namespace's name; to watch all, list none", name)
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		return []string{metav1.NamespaceAll}, nil
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// runner keeps Start out of the Watcher's API.
type runner struct{ w *Watcher }

// NeedLeaderElection returns false, because some of the controllers may run without leader
// election.
func (runner) NeedLeaderElection() bool { return false }

func (r runner) Start(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-r.w.started:
	}
	var wg sync.WaitGroup
	for _, s := range r.w.stores {
		wg.Go(func() { s.run(ctx) })
	}
	wg.Wait()
	return nil
}

// waitForSync returns once every namespace has been listed.
func (w *Watcher) waitForSync(ctx context.Context) error {
	for _, s := range w.stores {
		select {
		case <-s.synced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// listErrors returns the latest list error of each namespace that has one.
func (w *Watcher) listErrors() error {
	var errs []error
	for _, s := range w.stores {
		errs = append(errs, s.listError())
	}
	return errors.Join(errs...)
}

func (w *Watcher) changed(secret client.ObjectKey) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for _, l := range w.listeners {
		l.changes.Add(secret)
	}
}

func (w *Watcher) subscribe(l *listener) (cancel func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listeners = append(w.listeners, l)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.listeners = slices.DeleteFunc(w.listeners, func(other *listener) bool { return other == l })
	}
}
