package ownership

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit/internal/live"
)

// ClusterOption is like [CacheOptions] for a second cluster. Pass it to cluster.New, which then
// succeeds even while that cluster cannot be reached.
//
// The cache holds only the objects that have [Label], of whatever kind. Read any others with
// GetAPIReader. If namespaces are given, objects are cached only there. The cache lists
// them again after a lost connection, so it notices that the cluster has been rebuilt or restored.
func ClusterOption(namespaces ...string) cluster.Option {
	return func(o *cluster.Options) {
		// For settings of a single kind, a cache asks the API server as it is created.
		o.Cache.DefaultLabelSelector = labelled()
		o.Cache.DefaultTransform = cache.TransformStripManagedFields()
		o.Cache.DefaultNamespaces = cachedNamespaces(namespaces)
		o.Cache.NewInformer = func(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			return toolscache.NewSharedIndexInformer(relisting(toolscache.ToListerWatcherWithContext(lw)), obj, resync, indexers)
		}
		// Looking up a kind has no deadline otherwise, and holds a lock that all requests need.
		o.MapperProvider = func(config *rest.Config, shared *http.Client) (meta.RESTMapper, error) {
			bounded := *shared
			bounded.Timeout = live.RequestTimeout
			return apiutil.NewDynamicRESTMapper(config, &bounded)
		}
	}
}

// relisting makes an informer list again if its watch has ended early. It would otherwise resume at
// its last resourceVersion, and a cluster that has lost its data would never report that loss.
func relisting(lw toolscache.ListerWatcherWithContext) *toolscache.ListWatch {
	var timeout atomic.Pointer[time.Time] // of the last watch; nil after a list
	return &toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			timeout.Store(nil)
			return lw.ListWithContext(ctx, opts)
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			last := timeout.Swap(ptr.To(time.Now().Add(time.Duration(ptr.Deref(opts.TimeoutSeconds, 0)) * time.Second)))
			if resumes := last != nil && opts.SendInitialEvents == nil; resumes && time.Since(*last).Abs() > 5*time.Second {
				return nil, apierrors.NewResourceExpired("the watch was interrupted")
			}
			return lw.WatchWithContext(ctx, opts)
		},
	}
}

// WatchIn is like the builder's Watches for the objects of a second cluster. Pass the result to
// WatchesRawSource, and add the cluster to the manager with mgr.Add. The handler is usually
// [EnqueueOwner].
//
// Unlike with source.Kind, the controller does not wait for that cluster's cache, and so starts
// even while the cluster cannot be reached. The watch begins once it can, and logs its failures
// until then, such as a role without list and watch.
func WatchIn(c interface{ GetCache() cache.Cache }, kind client.Object, h handler.EventHandler) source.Source {
	return source.Func(source.Kind(c.GetCache(), kind, h).Start)
}
