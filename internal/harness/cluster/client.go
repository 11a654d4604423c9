package cluster

import (
	"cmp"
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// Client returns a substitute for a manager's client, for runs without a manager. Its
// reads can be stale, and its calls can fail or lose their response. It avoids the
// cost of HTTP.
func (c *Cluster) Client() client.Client {
	reads := faultyReader{c, true}
	writes := aroundWrites(c.backend.client(), func(w clientWrite) error {
		return c.write(write{
			verb: w.verb, ref: w.ref, dryRun: len(w.dryRun) > 0,
			data: func() map[string][]byte {
				secret := cmp.Or(AsSecret(w.obj), &corev1.Secret{}).DeepCopy()
				if w.patch != nil {
					body, _ := w.patch.Data(w.obj)
					_ = yaml.Unmarshal(body, secret) // A JSON patch does not decode, and adds no data.
				}
				return DataOf(secret)
			},
			send: func(lost bool) (string, error) {
				obj := w.obj
				if lost {
					obj = Clone(obj)
				}
				err := w.send(obj)
				return obj.GetName(), err
			},
		})
	})
	return interceptor.NewClient(writes, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return reads.Get(ctx, key, obj, opts...)
		},
		List: func(ctx context.Context, _ client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return reads.List(ctx, list, opts...)
		},
	})
}

// RESTMapper returns the server's RESTMapper. No faults are injected into it.
func (c *Cluster) RESTMapper() meta.RESTMapper { return c.backend.client().RESTMapper() }

// Live returns a substitute for a manager's API reader. Its reads can fail, but are
// never stale.
func (c *Cluster) Live() client.Reader { return faultyReader{cluster: c} }

type faultyReader struct {
	cluster *Cluster
	cached  bool
}

func (f faultyReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return f.read(key, obj, func(from client.Reader) error { return from.Get(ctx, key, obj, opts...) })
}

func (f faultyReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return f.read(client.ObjectKey{}, list, func(from client.Reader) error { return from.List(ctx, list, opts...) })
}

// admitGet calls admitRead for a get, or for a list if key has no name.
func (c *Cluster) admitGet(kind string, key client.ObjectKey) error {
	id := state.ID{Kind: kind, Namespace: key.Namespace, Name: key.Name}
	if key.Name == "" {
		return c.admitRead("list of the kind "+kind, id)
	}
	return c.admitRead("read of "+id.String(), id)
}

func (f faultyReader) read(key client.ObjectKey, into runtime.Object, read func(client.Reader) error) error {
	c := f.cluster
	kind := kindOf(c.backend.client(), into)
	if err := c.admitGet(kind, key); err != nil {
		return err
	}
	var from client.Reader = c.backend.client()
	if f.cached {
		from = c.backend.cache()
		c.mu.Lock()
		if c.lag.covers(kind) {
			from = c.lag.frozen
		}
		c.mu.Unlock()
	}
	err := read(from)
	if err == nil && kind == "Secret" {
		c.recordRead(into)
	}
	return err
}

// CacheRead runs a read from a manager's own cache. It can inject a failure, as
// happens when an informer cannot start. It injects one only during a reconcile,
// because an event handler cannot retry.
func (c *Cluster) CacheRead(key client.ObjectKey, into runtime.Object, reconciling bool, read func() error) error {
	kind := kindOf(c.backend.client(), into)
	if !reconciling {
		c.countRead(kind)
	} else if err := c.admitGet(kind, key); err != nil {
		return err
	}
	err := read()
	if err == nil && kind == "Secret" {
		c.recordRead(into)
	}
	return err
}

// recordRead records that the operator read the Secrets in an object or a list.
func (c *Cluster) recordRead(read runtime.Object) {
	objects, err := meta.ExtractList(read)
	if err != nil {
		objects = []runtime.Object{read}
	}
	for _, obj := range objects {
		if secret := AsSecret(obj); secret != nil {
			c.recordSecretRead(secret)
		}
	}
}

// A clientWrite is one client call that may change obj. send makes the call and
// stores the response in its argument, which is obj or a copy of obj.
type clientWrite struct {
	verb   string
	obj    client.Object
	ref    ref
	dryRun []string
	patch  client.Patch // may be nil
	send   func(client.Object) error
}

// aroundWrites returns a client that passes every write to handle.
func aroundWrites(inner client.WithWatch, handle func(clientWrite) error) client.WithWatch {
	type object = client.Object
	describe := func(verb string, obj object, dryRun []string, send func(object) error) clientWrite {
		w := clientWrite{verb: verb, obj: obj, dryRun: dryRun, send: send}
		// If the kind is unknown, the call itself returns the error.
		w.ref.gvk, _ = inner.GroupVersionKindFor(obj)
		w.ref.key = client.ObjectKeyFromObject(obj)
		if namespaced, err := inner.IsObjectNamespaced(obj); err == nil && !namespaced {
			w.ref.key.Namespace = ""
		}
		return w
	}
	do := func(verb string, obj object, dryRun []string, send func(object) error) error {
		return handle(describe(verb, obj, dryRun, send))
	}
	apply := func(verb string, config runtime.ApplyConfiguration, dryRun []string, send func(runtime.ApplyConfiguration) error) error {
		body, err := json.Marshal(config)
		obj := &unstructured.Unstructured{}
		if err != nil || obj.UnmarshalJSON(body) != nil {
			return send(config) // Let the client report the invalid configuration.
		}
		return do(verb, obj, dryRun, func(o object) error {
			if other := o.(*unstructured.Unstructured); other != obj {
				return send(client.ApplyConfigurationFromUnstructured(other))
			}
			return send(config)
		})
	}
	return interceptor.NewClient(inner, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj object, opts ...client.CreateOption) error {
			return do("create", obj, new(client.CreateOptions).ApplyOptions(opts).DryRun, func(o object) error { return c.Create(ctx, o, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj object, opts ...client.UpdateOption) error {
			return do("update", obj, new(client.UpdateOptions).ApplyOptions(opts).DryRun, func(o object) error { return c.Update(ctx, o, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj object, patch client.Patch, opts ...client.PatchOption) error {
			w := describe("patch", obj, new(client.PatchOptions).ApplyOptions(opts).DryRun, func(o object) error { return c.Patch(ctx, o, patch, opts...) })
			w.patch = patch
			return handle(w)
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj object, opts ...client.DeleteOption) error {
			return do("delete", obj, new(client.DeleteOptions).ApplyOptions(opts).DryRun, func(o object) error { return c.Delete(ctx, o, opts...) })
		},
		DeleteAllOf: func(ctx context.Context, c client.WithWatch, obj object, opts ...client.DeleteAllOfOption) error {
			many := Clone(obj)
			many.SetName("")
			return do("delete", many, new(client.DeleteAllOfOptions).ApplyOptions(opts).DryRun, func(o object) error { return c.DeleteAllOf(ctx, o, opts...) })
		},
		Apply: func(ctx context.Context, c client.WithWatch, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
			return apply("apply", config, new(client.ApplyOptions).ApplyOptions(opts).DryRun,
				func(a runtime.ApplyConfiguration) error { return c.Apply(ctx, a, opts...) })
		},
		SubResourceCreate: func(ctx context.Context, c client.Client, name string, obj, sub object, opts ...client.SubResourceCreateOption) error {
			return do(name+" create", obj, new(client.SubResourceCreateOptions).ApplyOptions(opts).DryRun, func(o object) error {
				if o != obj {
					sub = Clone(sub)
				}
				return c.SubResource(name).Create(ctx, o, sub, opts...)
			})
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, name string, obj object, opts ...client.SubResourceUpdateOption) error {
			return do(name+" update", obj, new(client.SubResourceUpdateOptions).ApplyOptions(opts).DryRun,
				func(o object) error { return c.SubResource(name).Update(ctx, o, opts...) })
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			return do(name+" patch", obj, new(client.SubResourcePatchOptions).ApplyOptions(opts).DryRun,
				func(o object) error { return c.SubResource(name).Patch(ctx, o, patch, opts...) })
		},
		SubResourceApply: func(ctx context.Context, c client.Client, name string, config runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
			return apply(name+" apply", config, new(client.SubResourceApplyOptions).ApplyOpts(opts).DryRun,
				func(a runtime.ApplyConfiguration) error { return c.SubResource(name).Apply(ctx, a, opts...) })
		},
	})
}
