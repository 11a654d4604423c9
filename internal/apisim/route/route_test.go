package route_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/apisim/route"
)

func TestRoutes(t *testing.T) {
	core := corev1.SchemeGroupVersion.WithResource
	secrets, namespaces := core("secrets"), core("namespaces")
	for line, want := range map[string]route.Route{
		"GET /api/v1/namespaces/shop/secrets/db":            {Verb: "get", Resource: secrets, Namespace: "shop", Name: "db"},
		"GET /api/v1/namespaces/shop/secrets/db?watch=true": {Verb: "get", Resource: secrets, Namespace: "shop", Name: "db"},
		"POST /api/v1/namespaces/shop/secrets/":             {Verb: "create", Resource: secrets, Namespace: "shop"},
		"DELETE /api/v1/namespaces/shop/secrets":            {Verb: "deletecollection", Resource: secrets, Namespace: "shop"},
		"GET /api/v1/namespaces/watch/secrets":              {Verb: "list", Resource: secrets, Namespace: "watch"},

		"GET /api/v1/secrets?watch=True":                       {Verb: "watch", Resource: secrets},
		"GET /api/v1/secrets?watch=1&labelSelector=%21%21":     {Verb: "watch", Resource: secrets},
		"GET /api/v1/secrets?watch=False":                      {Verb: "list", Resource: secrets},
		"GET /api/v1/secrets?fieldSelector=metadata.name%3Ddb": {Verb: "list", Resource: secrets},

		"GET /api/v1/namespaces":               {Verb: "list", Resource: namespaces},
		"DELETE /api/v1/namespaces/shop":       {Verb: "delete", Resource: namespaces, Name: "shop"},
		"PATCH /api/v1/namespaces/shop/status": {Verb: "patch", Resource: namespaces, Name: "shop", Subresource: "status"},
		"PUT /api/v1/namespaces/shop/finalize": {Verb: "update", Resource: namespaces, Name: "shop", Subresource: "finalize"},

		"PUT /apis/apps/v1/namespaces/shop/deployments/web/status": {
			Verb: "update", Resource: appsv1.SchemeGroupVersion.WithResource("deployments"), Namespace: "shop", Name: "web", Subresource: "status",
		},
		"GET /api/v1/namespaces/shop/pods/web/proxy/healthz": {
			Verb: "get", Resource: core("pods"), Namespace: "shop", Name: "web", Subresource: "proxy", Rest: []string{"healthz"},
		},

		"GET /":                     {},
		"GET /version":              {},
		"GET /api/v1":               {},
		"GET /apis/apps/v1":         {},
		"GET /openapi/v3/api/v1":    {},
		"GET /api/v1/watch":         {},
		"GET /api/v1/watch/secrets": {},
	} {
		method, target, _ := strings.Cut(line, " ")
		got, ok := route.Of(httptest.NewRequest(method, target, nil))
		if d := cmp.Diff(want, got); d != "" || ok != (want.Verb != "") {
			t.Errorf("%s: found is %t (-want +got):\n%s", line, ok, d)
		}
	}
}
