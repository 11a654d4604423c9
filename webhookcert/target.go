package webhookcert

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// errUnused is for a target through which no request can come, so nothing has to wait for it.
var errUnused = errors.New("it gets the caBundle as soon as that changes")

// A target is a webhook configuration or a CRD.
type target struct {
	kind schema.GroupVersionKind
	name string
}

func (t target) String() string { return t.kind.Kind + " " + t.name }

func (o Options) targets() []target {
	var all []target
	add := func(kind schema.GroupVersionKind, names []string) {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			all = append(all, target{kind, name})
		}
	}
	add(validatingKind, o.Validating)
	add(mutatingKind, o.Mutating)
	add(crdKind, o.CRDs)
	return all
}

// A reading is one version of a target.
type reading struct {
	target
	version string
	// bundles has the caBundle of each webhook that points at this server, by its JSON pointer.
	bundles map[string]bundle
}

func (t target) object() *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(t.kind)
	obj.SetName(t.name)
	return obj
}

func (t target) read(ctx context.Context, c client.Client, o Options) (reading, error) {
	obj := t.object()
	if err := c.Get(ctx, client.ObjectKey{Name: t.name}, obj); apierrors.IsNotFound(err) {
		return reading{}, fmt.Errorf("%s does not exist; %w", t, errUnused)
	} else if err != nil {
		return reading{}, fmt.Errorf("reading %s: %w", t, err)
	}
	configs := clientConfigs(obj)
	if len(configs) == 0 {
		return reading{}, fmt.Errorf("%s has no webhook; %w", t, errUnused)
	}
	r := reading{target: t, version: obj.GetResourceVersion(), bundles: map[string]bundle{}}
	var others []string
	for pointer, config := range configs {
		if address, ours := o.serves(config); !ours {
			others = append(others, address)
			continue
		}
		text, _ := base64.StdEncoding.DecodeString(field(config, "caBundle")) // The API server has encoded it.
		r.bundles[pointer+"/caBundle"] = parseBundle(text)
	}
	if len(r.bundles) == 0 {
		return reading{}, fmt.Errorf("%s points at %s, and not at Service %s/%s; correct it, or the options Service, Namespace and Hosts",
			t, slices.Min(others), o.Namespace, o.Service)
	}
	return r, nil
}

// clientConfigs returns each clientConfig of obj, by its JSON pointer.
func clientConfigs(obj *unstructured.Unstructured) map[string]map[string]any {
	configs := map[string]map[string]any{}
	if config, found, _ := unstructured.NestedMap(obj.Object, "spec", "conversion", "webhook", "clientConfig"); found {
		configs["/spec/conversion/webhook/clientConfig"] = config
	}
	webhooks, _ := obj.Object["webhooks"].([]any)
	for i, item := range webhooks {
		hook, _ := item.(map[string]any)
		configs[fmt.Sprintf("/webhooks/%d/clientConfig", i)], _ = hook["clientConfig"].(map[string]any)
	}
	return configs
}

func field(config map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(config, path...)
	return value
}

// serves says where a clientConfig points, and whether that is this server.
func (o Options) serves(config map[string]any) (address string, ours bool) {
	if u, err := url.Parse(field(config, "url")); err == nil && u.Host != "" {
		return "host " + u.Hostname(), slices.ContainsFunc(o.Hosts, func(host string) bool { return canonical(host) == canonical(u.Hostname()) })
	}
	namespace, name := field(config, "service", "namespace"), field(config, "service", "name")
	return "Service " + namespace + "/" + name, namespace == o.Namespace && name == o.Service
}

func canonical(host string) string {
	host = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(host)), ".")
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().String()
	}
	return host
}

// inject merges v into each caBundle, writes those that change, and returns what is stored. The
// write fails with a conflict if the target has changed since it was read. On error it returns r.
func (r reading) inject(ctx context.Context, c client.Client, v view) (reading, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value"`
	}
	patch := []operation{{"replace", "/metadata/resourceVersion", r.version}}
	bundles := map[string]bundle{}
	for pointer, stored := range r.bundles {
		bundles[pointer] = stored.merge(v)
		if !slices.Equal(bundles[pointer], stored) {
			patch = append(patch, operation{"add", pointer, base64.StdEncoding.EncodeToString(bundles[pointer].encode())})
		}
	}
	if len(patch) == 1 {
		return r, nil
	}
	obj := r.object()
	text, err := json.Marshal(patch)
	if err == nil {
		err = c.Patch(ctx, obj, client.RawPatch(types.JSONPatchType, text), client.FieldOwner("secretkit-webhookcert"))
	}
	if err != nil {
		return r, fmt.Errorf("writing the caBundle of %s: %w", r.target, err)
	}
	return reading{r.target, obj.GetResourceVersion(), bundles}, nil
}
