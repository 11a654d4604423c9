package cluster

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/sim"
)

// A Server provides the clusters for the runs of one check. Either each run gets a
// new simulated cluster, or all runs share one real API server.
type Server struct {
	options sim.Options
	real    *realServer // nil if simulated
	client  client.Client
	kinds   sync.Map // of schema.GroupVersionResource to schema.GroupVersionKind
}

// Connect connects to the real API server in config. If config is nil, it returns a
// simulated Server, after checking that options are valid.
func Connect(config *rest.Config, options sim.Options) (*Server, error) {
	s := &Server{options: options}
	if config != nil {
		var err error
		if s.real, err = dial(config, options); err != nil {
			return nil, fmt.Errorf("Subject.Config: %w", err)
		}
		s.client = s.real.live
		return s, nil
	}
	empty, err := sim.New(options)
	if err != nil {
		return nil, err
	}
	s.client = empty.Client()
	return s, nil
}

// Real reports whether the server is a real one.
func (s *Server) Real() bool { return s.real != nil }

// Namespaced reports whether obj's kind has a namespace.
func (s *Server) Namespaced(obj client.Object) (bool, error) { return s.client.IsObjectNamespaced(obj) }

// A backend is the API server of one run.
type backend interface {
	client() client.WithWatch
	// transport returns the server's address and a transport that reaches it.
	transport() (string, http.RoundTripper)
	// cache returns a reader that behaves like an up-to-date manager cache.
	cache() client.Reader
	// freeze returns a cache that keeps showing the cluster's current state.
	freeze(objects []client.Object) client.Reader
	// admit is called before the first write to an object. It returns false if the
	// run must not check or delete the object.
	admit(context.Context, ref) (bool, error)
	// collect runs the garbage collector, and reports whether anything may have changed.
	collect(ctx context.Context, list func(context.Context) ([]client.Object, error)) (bool, error)
}

// A ref names an object.
type ref struct {
	gvk schema.GroupVersionKind
	key client.ObjectKey
}

// opened counts the simulated clusters in this process, and seeds their UIDs. UIDs
// must differ between clusters, because an operator may keep state by UID in a
// package variable.
var opened atomic.Uint64

// open returns an empty cluster. A simulated cluster produces the same generated
// names and resource versions in every run, so values derived from them would look
// constant. To prevent that, open first advances the revision by an amount that
// depends on variant.
func (s *Server) open(ctx context.Context, variant int, now func() time.Time) (backend, error) {
	if s.real != nil {
		return s.real, nil
	}
	options := s.options
	options.Now = now
	options.UIDSeed = opened.Add(1)
	c, err := sim.New(options)
	if err != nil {
		return nil, err
	}
	for range variant {
		filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "filler"}}
		if err := c.Client().Create(ctx, filler); err != nil {
			return nil, err
		}
		if err := c.Client().Delete(ctx, filler); err != nil {
			return nil, err
		}
	}
	return simulated{c}, nil
}

type simulated struct{ *sim.Cluster }

func (s simulated) client() client.WithWatch                 { return s.Client() }
func (s simulated) cache() client.Reader                     { return s.At(math.MaxInt64) }
func (s simulated) freeze([]client.Object) client.Reader     { return s.At(s.Revision()) }
func (s simulated) admit(context.Context, ref) (bool, error) { return true, nil }

func (s simulated) transport() (string, http.RoundTripper) {
	config := s.Config()
	return config.Host, config.Transport
}

func (s simulated) collect(ctx context.Context, _ func(context.Context) ([]client.Object, error)) (bool, error) {
	before := s.Revision()
	err := s.CollectGarbage(ctx)
	return s.Revision() != before, err
}
