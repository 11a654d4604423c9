package cluster

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Client returns a substitute for a manager's client, for runs without a manager. As in
// a manager, its writes are HTTP requests and its reads come from a cache. Its reads can
// be stale, and its calls can fail or lose their response.
func (c *Cluster) Client() client.Client { return c.client }

// RESTMapper returns the server's RESTMapper. No faults are injected into it.
func (c *Cluster) RESTMapper() meta.RESTMapper { return c.live.RESTMapper() }

// Live returns a substitute for a manager's API reader. Its reads can fail, but are
// never stale.
func (c *Cluster) Live() client.Reader {
	return authorizedReader{c.Reader(func(string) (client.Reader, bool) { return c.live, true }), c, false}
}

// Reader returns a reader that counts each read. from returns where to read a kind, and
// whether a failure may be injected instead.
func (c *Cluster) Reader(from func(kind string) (_ client.Reader, mayFail bool)) client.Reader {
	return faultyReader{c, from}
}

type faultyReader struct {
	*Cluster
	from func(kind string) (client.Reader, bool)
}

func (f faultyReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return f.read(key, obj, func(from client.Reader) error { return from.Get(ctx, key, obj, opts...) })
}

func (f faultyReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return f.read(client.ObjectKey{}, list, func(from client.Reader) error { return from.List(ctx, list, opts...) })
}

func (f faultyReader) read(key client.ObjectKey, into runtime.Object, read func(client.Reader) error) error {
	kind := kindOf(f.live, into)
	from, mayFail := f.from(kind)
	if kind == "Secret" {
		f.recordAsked(state.ID{Kind: kind, Namespace: key.Namespace, Name: key.Name})
	}
	if !mayFail {
		f.countRead(kind)
	} else if err := f.admitGet(state.ID{Kind: kind, Namespace: key.Namespace, Name: key.Name}); err != nil {
		return err
	}
	err := read(from)
	if err == nil && kind == "Secret" {
		f.recordRead(into)
	}
	return err
}

// admitGet calls admitRead for a get, or for a list if id has no name.
func (c *Cluster) admitGet(id state.ID) error {
	if id.Name == "" {
		return c.admitRead("list of the kind "+id.Kind, id)
	}
	return c.admitRead("read of "+id.String(), id)
}

func (c *Cluster) recordAsked(secret state.ID) {
	c.record.Count(func(s *trace.Stats) { s.Asked[secret] = true })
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

// aroundWrites returns a client that passes each create, update, patch and delete to handle.
func aroundWrites(inner client.WithWatch, handle func(obj client.Object, send func() error) error) client.Client {
	return interceptor.NewClient(inner, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return handle(obj, func() error { return c.Create(ctx, obj, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return handle(obj, func() error { return c.Update(ctx, obj, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return handle(obj, func() error { return c.Patch(ctx, obj, patch, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return handle(obj, func() error { return c.Delete(ctx, obj, opts...) })
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, name string, obj client.Object, opts ...client.SubResourceUpdateOption) error {
			return handle(obj, func() error { return c.SubResource(name).Update(ctx, obj, opts...) })
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			return handle(obj, func() error { return c.SubResource(name).Patch(ctx, obj, patch, opts...) })
		},
	})
}
