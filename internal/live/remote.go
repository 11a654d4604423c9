package live

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
)

// A remote is a cluster other than that of the owners. The clients for it carry it along, so that
// a Cleaner or a Sweeper that is given those clients knows where the owners are.
type remote struct {
	name, homeName string
	clients, home  Secrets
	outages        *Outages
	// err is returned by every call if the arguments of [Secrets.In] were wrong.
	err error
}

const maxClusterName = 253

// In returns clients for another cluster, which bound their requests, and whose owners are those
// of s. See secretkit.Writer.In.
func (s Secrets) In(cluster Secrets, homeName, name string, outages *Outages) Secrets {
	r := &remote{name: name, homeName: homeName, clients: cluster, home: s.Home(), outages: outages}
	if r.err = cmp.Or(checkName("home", homeName), checkName("name", name), CheckClients(s.Client, s.Live)); r.err == nil {
		if err := CheckClients(cluster.Client, cluster.Live); err != nil {
			r.err = fmt.Errorf("cluster %s: %w", name, err)
		}
	}
	return Secrets{remoteClient{cluster.Client, r}, remoteReader{r}}
}

func checkName(argument, name string) error {
	if strings.TrimSpace(name) == "" || len(name) > maxClusterName || !utf8.ValidString(name) {
		return fault.Invalid.Errorf("the argument %s of Writer.In is %.70q; name the cluster, with up to %d bytes of text", argument, name, maxClusterName)
	}
	return nil
}

// remote looks at both clients, since the caller may have wrapped one of them.
func (s Secrets) remote() *remote {
	if r, ok := s.Live.(remoteReader); ok {
		return r.remote
	}
	c, _ := s.Client.(remoteClient)
	return c.remote
}

// Home returns the clients for the owners' cluster.
func (s Secrets) Home() Secrets {
	if r := s.remote(); r != nil {
		return r.home
	}
	return s
}

// Cluster names the cluster of s, unless that is the owners'.
func (s Secrets) Cluster() string {
	if r := s.remote(); r != nil {
		return r.name
	}
	return ""
}

// IsHomeOf reports whether a recorded owner is in the cluster of [Secrets.Home].
func (s Secrets) IsHomeOf(owner record.Owner) bool {
	if r := s.remote(); r != nil {
		return owner == owner.AtHome().AwayFrom(r.homeName)
	}
	return owner == owner.AtHome()
}

// Describe names an object for a person.
func (s Secrets) Describe(key client.ObjectKey) string {
	name := strings.TrimPrefix(key.String(), "/")
	if cluster := s.Cluster(); cluster != "" {
		return name + " in cluster " + cluster
	}
	return name
}

type remoteReader struct{ *remote }

func (r remoteReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return readInto(ctx, r.remote, requestKind{timeout: getTimeout}, obj, func(ctx context.Context, obj client.Object) error {
		return r.clients.Live.Get(ctx, key, obj, opts...)
	})
}

func (r remoteReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return readInto(ctx, r.remote, requestKind{timeout: RequestTimeout}, list, func(ctx context.Context, list client.ObjectList) error {
		err := r.clients.Live.List(ctx, list, opts...)
		if err == nil || runtime.IsNotRegisteredError(err) { // That test does not unwrap.
			return err
		}
		return fmt.Errorf("in cluster %s: %w", r.name, err)
	})
}

// A remoteClient does not use the cache during an outage, because an answer from there would not
// show that it is over.
type remoteClient struct {
	client.Client
	remote *remote
}

func (c remoteClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if c.remote.ongoing() != nil {
		return remoteReader{c.remote}.Get(ctx, key, obj, opts...)
	}
	return readInto(ctx, c.remote, requestKind{timeout: getTimeout, mayBeCached: true}, obj, func(ctx context.Context, obj client.Object) error {
		return c.Client.Get(ctx, key, obj, opts...)
	})
}

func (c remoteClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if c.remote.ongoing() != nil {
		return remoteReader{c.remote}.List(ctx, list, opts...)
	}
	return readInto(ctx, c.remote, requestKind{timeout: RequestTimeout, mayBeCached: true}, list, func(ctx context.Context, list client.ObjectList) error {
		return c.Client.List(ctx, list, opts...)
	})
}

// IsObjectNamespaced may ask the API server, and takes no context.
func (c remoteClient) IsObjectNamespaced(obj runtime.Object) (bool, error) {
	blank := emptyLike(obj)
	return read(context.Background(), c.remote, requestKind{timeout: getTimeout, mayBeCached: true}, func(context.Context) (bool, error) {
		return c.Client.IsObjectNamespaced(blank)
	})
}

func (c remoteClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return c.remote.write(ctx, func(ctx context.Context) error { return c.Client.Create(ctx, obj, opts...) })
}

func (c remoteClient) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.remote.write(ctx, func(ctx context.Context) error { return c.Client.Update(ctx, obj, opts...) })
}

func (c remoteClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return c.remote.write(ctx, func(ctx context.Context) error { return c.Client.Patch(ctx, obj, patch, opts...) })
}

func (c remoteClient) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	return c.remote.write(ctx, func(ctx context.Context) error { return c.Client.Apply(ctx, config, opts...) })
}

func (c remoteClient) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.remote.write(ctx, func(ctx context.Context) error { return c.Client.Delete(ctx, obj, opts...) })
}

// readInto reads into an object of its own, since [read] may return before the request has ended.
func readInto[T runtime.Object](ctx context.Context, r *remote, kind requestKind, obj T, request func(context.Context, T) error) error {
	blank := emptyLike(obj)
	filled, err := read(ctx, r, kind, func(ctx context.Context) (T, error) { return blank, request(ctx, blank) })
	if err == nil {
		reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(filled).Elem())
	}
	return err
}

func emptyLike[T runtime.Object](obj T) T {
	blank := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(T)
	blank.GetObjectKind().SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
	return blank
}
