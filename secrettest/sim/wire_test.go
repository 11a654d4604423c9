package sim_test

import (
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/sim"
)

func TestAnswerIsInThePreferredFormat(t *testing.T) {
	const (
		json, protobuf = "application/json", "application/vnd.kubernetes.protobuf"
		metadata       = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
		secrets        = "/api/v1/namespaces/shop/secrets"
		widgets        = "/apis/example.com/v1/widgets"
	)
	type reply struct {
		Code        int
		ContentType string
	}
	config := newCluster(t, sim.Options{}).Config()
	for name, tc := range map[string]struct {
		path, accept string
		want         reply
	}{
		"no preference":           {secrets, "", reply{200, json}},
		"protobuf first":          {secrets, protobuf + ", */*", reply{200, protobuf}},
		"JSON first":              {secrets, json + "," + protobuf, reply{200, json}},
		"protobuf weighs less":    {secrets, protobuf + ";q=0.5, */*", reply{200, json}},
		"watch":                   {secrets + "?watch=true", protobuf, reply{200, protobuf + ";stream=watch"}},
		"error":                   {secrets + "/missing", protobuf, reply{404, protobuf}},
		"custom kind":             {widgets, protobuf + "," + json, reply{200, json}},
		"metadata of custom kind": {widgets, protobuf + metadata + "," + json, reply{200, protobuf}},
		"group with no kinds":     {"/apis/example.net", protobuf + "," + json, reply{404, json}},
		"version with no kinds":   {"/apis/example.com/v1alpha1", json, reply{404, json}},
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host+tc.path, nil)
		must(t, err)
		req.Header.Set("Accept", tc.accept)
		resp, err := config.Transport.RoundTrip(req)
		must(t, err)
		must(t, resp.Body.Close())
		if d := cmp.Diff(tc.want, reply{resp.StatusCode, resp.Header.Get("Content-Type")}); d != "" {
			t.Errorf("%s (-want +got):\n%s", name, d)
		}
	}
}

func TestProtobufListsHavePages(t *testing.T) {
	c := overProtobuf(t, newCluster(t, sim.Options{}))
	must(t, c.Create(t.Context(), secret("shop", "a")))
	must(t, c.Create(t.Context(), secret("shop", "b")))
	var first, second corev1.SecretList
	must(t, c.List(t.Context(), &first, client.Limit(1)))
	must(t, c.List(t.Context(), &second, client.Limit(1), client.Continue(first.Continue)))
	if d := cmp.Diff([][]string{{"a"}, {"b"}}, [][]string{names(t, &first), names(t, &second)}); d != "" {
		t.Errorf("pages (-want +got):\n%s", d)
	}
}
