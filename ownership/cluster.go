package ownership

import (
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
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
// GetAPIReader. If namespaces are given, objects are cached only there.
func ClusterOption(namespaces ...string) cluster.Option {
	return func(o *cluster.Options) {
		// For settings of a single kind, a cache asks the API server as it is created.
		o.Cache.DefaultLabelSelector = labelled()
		o.Cache.DefaultTransform = cache.TransformStripManagedFields()
		o.Cache.DefaultNamespaces = cachedNamespaces(namespaces)
		// Looking up a kind has no deadline otherwise, and holds a lock that all requests need.
		o.MapperProvider = func(config *rest.Config, shared *http.Client) (meta.RESTMapper, error) {
			bounded := *shared
			bounded.Timeout = live.RequestTimeout
			return apiutil.NewDynamicRESTMapper(config, &bounded)
		}
	}
}

// WatchIn is like the builder's Watches for the objects of a second cluster. Pass the result to
// WatchesRawSource, and add the cluster to the manager with mgr.Add. The handler is usually
// [EnqueueOwner].
//
// Unlike with source.Kind, the controller does not wait for that cluster's cache, and so starts
// even while the cluster cannot be reached. The watch begins once it can.
func WatchIn(c interface{ GetCache() cache.Cache }, kind client.Object, h handler.EventHandler) source.Source {
	return source.Func(source.Kind(c.GetCache(), kind, h).Start)
}
