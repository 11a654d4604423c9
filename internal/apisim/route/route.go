// Package route tells what an HTTP request to the Kubernetes API is for. It asks the API
// server's own parser.
package route

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// A Route is the verb and the target of a request.
type Route struct {
	// Verb is as in an RBAC rule, such as "list", "watch" or "deletecollection".
	Verb     string
	Resource schema.GroupVersionResource
	// Namespace is empty for a cluster-scoped object, a Namespace included. Name is empty for
	// a collection, whatever its selectors.
	Namespace, Name, Subresource string
	// Rest holds the segments of the path after the subresource, as for a pod's proxy.
	Rest []string
}

var parser = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// Of returns the route of req. It returns false and a zero Route for a path that names no
// resource, as in discovery, and for the deprecated paths that start with a verb, such as
// /api/v1/watch/secrets.
func Of(req *http.Request) (Route, bool) {
	// Given the whole query, the parser would take a name from a field selector, and would log
	// a selector that it cannot parse.
	query := url.Values{"watch": req.URL.Query()["watch"]}
	info, err := parser.NewRequestInfo(&http.Request{Method: req.Method, URL: &url.URL{Path: req.URL.Path, RawQuery: query.Encode()}})
	if err != nil || !info.IsResourceRequest {
		return Route{}, false
	}
	if strings.HasPrefix(info.Path, path.Join("/", info.APIPrefix, info.APIGroup, info.APIVersion, info.Verb)+"/") && info.Verb != "" {
		return Route{}, false
	}
	r := Route{
		Verb:      info.Verb,
		Resource:  schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource},
		Namespace: info.Namespace, Name: info.Name, Subresource: info.Subresource,
	}
	// For authorization, the parser puts a Namespace into itself.
	if info.Resource == "namespaces" && info.Namespace == info.Name {
		r.Namespace = ""
	}
	if len(info.Parts) > 3 {
		r.Rest = info.Parts[3:]
	}
	return r, true
}
