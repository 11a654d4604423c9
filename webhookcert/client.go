package webhookcert

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var (
	secretKind     = corev1.SchemeGroupVersion.WithKind("Secret")
	namespaceKind  = corev1.SchemeGroupVersion.WithKind("Namespace")
	validatingKind = schema.GroupVersionKind{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "ValidatingWebhookConfiguration"}
	mutatingKind   = validatingKind.GroupVersion().WithKind("MutatingWebhookConfiguration")
	crdKind        = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
)

// newClient returns a client that has no cache, and needs neither the manager's scheme nor discovery.
func newClient(config *rest.Config) (client.WithWatch, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(secretKind, meta.RESTScopeNamespace)
	for _, kind := range []schema.GroupVersionKind{namespaceKind, validatingKind, mutatingKind, crdKind} {
		mapper.Add(kind, meta.RESTScopeRoot)
	}
	config = rest.CopyConfig(config)
	config.Timeout = 0       // It would end the watches.
	config.RateLimiter = nil // Busy controllers must not delay a caBundle.
	config.QPS = -1
	return client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper})
}

// watch calls changed whenever one object may have changed, until ctx is done. It selects the
// object by name, which a role with resourceNames permits. While the watch fails, it calls changed
// at each retry.
func watch(ctx context.Context, c client.WithWatch, kind schema.GroupVersionKind, key client.ObjectKey, retry time.Duration, changed func()) {
	var failures problemLog
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		events, err := c.Watch(ctx, list, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name},
			&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		changed() // No event reports a deletion from before the watch.
		if err != nil {
			failures.report(ctx, fmt.Errorf("watching %s %s: %w", kind.Kind, key.Name, err))
			return
		}
		defer events.Stop()
		failures.report(ctx, nil)
		for range events.ResultChan() {
			changed()
		}
	}, retry, 0.2, false)
}

// A problemLog logs an error when it is new, and again every ten minutes while it is reported.
type problemLog struct {
	text string
	at   time.Time
}

func (p *problemLog) report(ctx context.Context, err error) {
	switch {
	case err == nil || ctx.Err() != nil:
		*p = problemLog{}
	case err.Error() != p.text || time.Since(p.at) > 10*time.Minute:
		*p = problemLog{err.Error(), time.Now()}
		logr.FromContextOrDiscard(ctx).Error(err, "The webhook certificate needs attention")
	}
}
