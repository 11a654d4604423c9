package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

const day = 24 * time.Hour

var (
	shared = controlplane.Shared{Options: controlplane.Options{
		Scheme: newScheme(), CRDs: []string{"config/crd.yaml"}, GarbageCollector: true,
	}}
	pkiSecrets = []string{"db-ca", "db-server", "db-replication"}
	allSecrets = []string{"db-ca", "db-server", "db-replication", "db-app", "db-superuser"}
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	code := m.Run()
	shared.Stop()
	os.Exit(code)
}

// tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func eventually(t *testing.T, what string, check func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !check(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// A world is a namespace on the real API server, for one Cluster named db.
type world struct {
	t         *testing.T
	plane     *controlplane.ControlPlane
	namespace string
	admin     client.Client
	// config has exactly config/role.yaml, and operator is an uncached client for it.
	config   *rest.Config
	operator client.Client
	// now is the time for reconcile. A started manager has the real time.
	now      time.Time
	recorder *events.FakeRecorder

	mu       sync.Mutex
	requests []string // the operator's, in this namespace
}

func newWorld(t *testing.T) *world {
	t.Helper()
	plane := shared.Get(t)
	w := &world{
		t: t, plane: plane, namespace: plane.Namespace(t), config: plane.AsRole(t, "config/role.yaml"),
		now: time.Now().Truncate(time.Second), recorder: events.NewFakeRecorder(1000),
	}
	w.admin = client.NewNamespacedClient(plane.Client, w.namespace)
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return spy{w, next} })
	var err error
	w.operator, err = client.New(w.config, client.Options{Scheme: newScheme(), Mapper: plane.Client.RESTMapper()})
	must(t, err)
	t.Cleanup(func() { // or later tests' managers would tend them
		must(t, w.admin.DeleteAllOf(context.Background(), &Cluster{}))
		must(t, w.admin.DeleteAllOf(context.Background(), &corev1.Secret{}))
	})
	return w
}

type spy struct {
	w    *world
	next http.RoundTripper
}

func (s spy) RoundTrip(r *http.Request) (*http.Response, error) {
	if _, path, ok := strings.Cut(r.URL.Path, "/namespaces/"+s.w.namespace+"/"); ok {
		s.w.mu.Lock()
		s.w.requests = append(s.w.requests, r.Method+" "+path)
		s.w.mu.Unlock()
	}
	return s.next.RoundTrip(r)
}

// takeWrites returns the writes that the operator has attempted since the last call.
func (w *world) takeWrites() (writes []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.requests {
		if !strings.HasPrefix(r, http.MethodGet) {
			writes = append(writes, r)
		}
	}
	w.requests = nil
	return writes
}

// start runs the operator as main does, until stop or the test's end.
func (w *world) start(adopt bool) (stop func()) {
	w.t.Helper()
	options, restarts := managerOptions(), true
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", &restarts
	mgr, err := ctrl.NewManager(w.config, options)
	must(w.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	must(w.t, setup(ctx, mgr, adopt))
	go func() { done <- mgr.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(w.t, <-done)
	})
	w.t.Cleanup(stop)
	return stop
}

// reconcile runs a new Reconciler, as after a restart. Its cache shows the stale objects in
// place of their live versions. It runs a second time only if the first annotated the Cluster,
// which makes the status update conflict.
func (w *world) reconcile(stale ...client.Object) ctrl.Result {
	w.t.Helper()
	before := w.cluster().Annotations
	res, err := w.tryReconcile(stale...)
	must(w.t, err)
	if !maps.Equal(before, w.cluster().Annotations) {
		res, err = w.tryReconcile(stale...)
		must(w.t, err)
	}
	return res
}

func (w *world) tryReconcile(stale ...client.Object) (ctrl.Result, error) {
	r := &Reconciler{
		Secrets: &secretkit.Writer{Client: staleCache{w.operator, stale}, Live: w.operator, Recorder: w.recorder},
		Now:     func() time.Time { return w.now },
	}
	return r.Reconcile(w.t.Context(), ctrl.Request{NamespacedName: client.ObjectKey{Namespace: w.namespace, Name: "db"}})
}

type staleCache struct {
	client.Client
	stale []client.Object
}

func (c staleCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	for _, old := range c.stale {
		if old.GetName() == key.Name {
			switch old := old.(type) {
			case *Cluster:
				old.DeepCopyInto(obj.(*Cluster))
			case *corev1.Secret:
				old.DeepCopyInto(obj.(*corev1.Secret))
			}
			return nil
		}
	}
	return c.Client.Get(ctx, key, obj, opts...)
}

// takeEvents returns the events of the calls of reconcile since the last call.
func (w *world) takeEvents() (notes []string) {
	for len(w.recorder.Events) > 0 {
		notes = append(notes, <-w.recorder.Events)
	}
	return notes
}

// warnings returns those that a started manager has stored, once for each time.
func (w *world) warnings() (notes []string) {
	w.t.Helper()
	var list eventsv1.EventList
	must(w.t, w.admin.List(w.t.Context(), &list))
	for _, e := range list.Items {
		if e.Type == corev1.EventTypeWarning {
			if notes = append(notes, e.Note); e.Series != nil {
				notes = append(notes, e.Note)
			}
		}
	}
	return notes
}

func (w *world) create(spec ClusterSpec) *Cluster {
	w.t.Helper()
	c := &Cluster{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: spec}
	must(w.t, w.admin.Create(w.t.Context(), c))
	return c
}

func (w *world) cluster() *Cluster {
	w.t.Helper()
	c := &Cluster{}
	must(w.t, w.admin.Get(w.t.Context(), client.ObjectKey{Name: "db"}, c))
	return c
}

func (w *world) edit(change func(*Cluster)) {
	w.t.Helper()
	must(w.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		c := w.cluster()
		change(c)
		return w.admin.Update(w.t.Context(), c)
	}))
}

// ready returns the Ready condition of the current spec, or an empty one.
func (w *world) ready() metav1.Condition {
	w.t.Helper()
	c := w.cluster()
	if found := meta.FindStatusCondition(c.Status.Conditions, "Ready"); found != nil && found.ObservedGeneration == c.Generation {
		return *found
	}
	return metav1.Condition{}
}

func (w *world) await(reason string) {
	w.t.Helper()
	eventually(w.t, "the reason is "+reason, func() bool { return w.ready().Reason == reason })
}

func (w *world) expect(reason, message string) {
	w.t.Helper()
	if c := w.ready(); c.Reason != reason || !strings.Contains(c.Message, message) {
		w.t.Fatalf("the condition is %s %q, want %s with %q", c.Reason, c.Message, reason, message)
	}
}

// find returns nil for an absent Secret.
func (w *world) find(name string) *corev1.Secret {
	w.t.Helper()
	s := &corev1.Secret{}
	if err := w.admin.Get(w.t.Context(), client.ObjectKey{Name: name}, s); err != nil {
		must(w.t, client.IgnoreNotFound(err))
		return nil
	}
	return s
}

func (w *world) secret(name string) *corev1.Secret {
	w.t.Helper()
	s := w.find(name)
	if s == nil {
		w.t.Fatalf("secret %s does not exist", name)
	}
	return s
}

// put creates a Secret as a user would, or replaces its data.
func (w *world) put(name string, data map[string]string) *corev1.Secret {
	w.t.Helper()
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: name}}
	_, err := ctrl.CreateOrUpdate(w.t.Context(), w.admin, s, func() error {
		s.Data, s.StringData = nil, data
		return nil
	})
	must(w.t, err)
	return s
}

// data returns the values of the Secrets, by "name/key".
func (w *world) data(names ...string) map[string]string {
	w.t.Helper()
	all := map[string]string{}
	for _, name := range names {
		for key, value := range w.secret(name).Data {
			all[name+"/"+key] = string(value)
		}
	}
	return all
}

func (w *world) handshake() error {
	return handshake(w.now, "db."+w.namespace+".svc", w.secret("db-server").Data, w.secret("db-replication").Data)
}

// handshake connects a replica to a server over mutual TLS. Each side has what
// it would mount from its own Secret, and nothing else.
func handshake(now time.Time, serverName string, server, replica map[string][]byte) error {
	var configs []*tls.Config
	for _, data := range []map[string][]byte{server, replica} {
		pair, err := tls.X509KeyPair(data["tls.crt"], data["tls.key"])
		if err != nil {
			return err
		}
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM(data["ca.crt"])
		configs = append(configs, &tls.Config{
			Certificates: []tls.Certificate{pair}, RootCAs: trusted, ClientCAs: trusted, ServerName: serverName,
			ClientAuth: tls.RequireAndVerifyClientCert, Time: func() time.Time { return now },
		})
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", configs[0])
	if err != nil {
		return err
	}
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = conn.(*tls.Conn).Handshake()
			conn.Close()
		}
		served <- err
	}()
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: time.Minute}, "tcp", listener.Addr().String(), configs[1])
	if listener.Close(); err == nil {
		defer conn.Close()
	}
	if err := errors.Join(err, <-served); err != nil {
		return fmt.Errorf("handshake at %s: %w", now.Format(time.RFC3339), err)
	}
	return nil
}

func firstCertificate(t tester, text []byte) *x509.Certificate {
	t.Helper()
	block, _ := pem.Decode(text)
	if block == nil {
		t.Fatalf("no PEM block in %d bytes", len(text))
		return nil
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	return cert
}
