package webhookcert_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/secretkit/secretkit/secrettest/controlplane"
	"github.com/secretkit/secretkit/webhookcert"
)

var shared = controlplane.Shared{Options: controlplane.Options{Scheme: newScheme()}}

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	log.SetOutput(io.Discard) // net/http logs each handshake that a test expects to fail.
	code := m.Run()
	shared.Stop()
	os.Exit(code)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until check returns nil.
func eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waiting until %s: %v", what, err)
		}
		time.Sleep(25 * time.Millisecond)
	}
}

func holds(condition bool) error {
	if !condition {
		return errors.New("it is not so")
	}
	return nil
}

func certificates(text []byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

// A pod is one replica of an operator, with a real manager.
type pod struct {
	webhooks, probes string
	cancel           context.CancelFunc
	done             chan struct{}
	err              error

	// cut makes its requests fail.
	cut atomic.Bool
	// open counts the Service's connections to it.
	open sync.WaitGroup

	mu       sync.Mutex
	logs     []string
	requests []string
	// leaves has the certificates that it has served, in order.
	leaves     []*x509.Certificate
	handshakes int
}

type podOptions struct {
	// send, if set, is called for each request to the API server.
	send func(*http.Request, http.RoundTripper) (*http.Response, error)
	// prepare is called before the manager starts.
	prepare func(manager.Manager)
}

func freeAddress(t testing.TB) *net.TCPAddr {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr)
}

// startPod returns once the webhook server listens.
func startPod(t testing.TB, config *rest.Config, opts webhookcert.Options, how podOptions) *pod {
	t.Helper()
	for {
		p, err := tryPod(t, config, opts, how)
		if !errors.Is(err, syscall.EADDRINUSE) { // Another process may take a free port first.
			must(t, err)
			return p
		}
	}
}

func tryPod(t testing.TB, config *rest.Config, opts webhookcert.Options, how podOptions) (*pod, error) {
	address := freeAddress(t)
	p := &pod{webhooks: address.String(), probes: freeAddress(t).String(), done: make(chan struct{})}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return podTransport{p, how, next} })
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: address.Port}).(*webhook.DefaultServer)
	mgr, err := manager.New(config, manager.Options{
		Scheme: runtime.NewScheme(), WebhookServer: server, HealthProbeBindAddress: p.probes,
		Metrics: metricsserver.Options{BindAddress: "0"},
		Logger:  funcr.New(func(_, line string) { p.locked(func() { p.logs = append(p.logs, line) }) }, funcr.Options{}),
	})
	if err != nil {
		return nil, err
	}
	must(t, webhookcert.Setup(mgr, opts))
	server.Options.TLSOpts = append(server.Options.TLSOpts, p.recordHandshakes)
	server.Register("/admit", closing(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})}))
	server.Register("/convert", closing(http.HandlerFunc(convert)))
	if how.prepare != nil {
		how.prepare(mgr)
	}

	var ctx context.Context
	ctx, p.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(p.done)
		p.err = mgr.Start(ctx)
	}()
	t.Cleanup(p.stop)
	eventually(t, "the webhook server listens", func() error {
		select {
		case <-p.done:
			err = p.err
			return nil
		default:
		}
		if err := server.StartedChecker()(nil); err != nil && strings.Contains(err.Error(), "not been started") {
			return err
		}
		return nil
	})
	return p, err
}

func (p *pod) stop() {
	p.cancel()
	<-p.done
}

func (p *pod) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *pod) recordHandshakes(config *tls.Config) {
	get := config.GetCertificate
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		cert, err := get(hello)
		if err == nil && hello.ServerName != "" { // The check that the server listens sends no name.
			p.handshakes++
			if len(p.leaves) == 0 || !p.leaves[len(p.leaves)-1].Equal(cert.Leaf) {
				p.leaves = append(p.leaves, cert.Leaf)
			}
		}
		return cert, err
	}
}

// ready asks the manager's probe, as a kubelet does.
func (p *pod) ready() error {
	res, err := http.Get("http://" + p.probes + "/readyz/webhookcert")
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if body, _ := io.ReadAll(res.Body); res.StatusCode != http.StatusOK {
		return fmt.Errorf("not ready: %s", body)
	}
	return nil
}

// serves returns an error unless the pod's certificate is valid for host under the CA.
func (p *pod) serves(host string, ca []byte) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	conn, err := tls.Dial("tcp", p.webhooks, &tls.Config{RootCAs: roots, ServerName: host})
	if err != nil {
		return err
	}
	return conn.Close()
}

// logged returns an error unless one line of the log has all the words.
func (p *pod) logged(words ...string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, line := range p.logs {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
			return nil
		}
	}
	return fmt.Errorf("no line has %q in:\n%s", words, strings.Join(p.logs, "\n"))
}

func (p *pod) requested() (requests []string) {
	p.locked(func() { requests = slices.Clone(p.requests) })
	return requests
}

type podTransport struct {
	pod  *pod
	how  podOptions
	next http.RoundTripper
}

func (t podTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.pod.cut.Load() {
		return nil, errors.New("the pod has no network")
	}
	t.pod.locked(func() { t.pod.requests = append(t.pod.requests, req.Method+" "+req.URL.RequestURI()) })
	if t.how.send != nil {
		return t.how.send(req, t.next)
	}
	return t.next.RoundTrip(req)
}

// closing ends the connection after each request, so that each needs a handshake.
func closing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Connection", "close")
		next.ServeHTTP(w, req)
	})
}

// convert changes only the version of each object.
func convert(w http.ResponseWriter, req *http.Request) {
	var review apiextensionsv1.ConversionReview
	err := json.NewDecoder(req.Body).Decode(&review)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID}
	review.Response.Result.Status = "Success"
	for _, raw := range review.Request.Objects {
		var obj map[string]any
		_ = json.Unmarshal(raw.Raw, &obj) // The review has been decoded.
		obj["apiVersion"] = review.Request.DesiredAPIVersion
		text, _ := json.Marshal(obj)
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Raw: text})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // The API server reports a failure.
}

// A service stands in for kube-proxy: it sends each connection to one of the ready pods.
type service struct {
	port int32
	mu   sync.Mutex
	pods []*pod
}

func newService(t testing.TB) *service {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	s := &service{port: int32(l.Addr().(*net.TCPAddr).Port)}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go s.forward(conn)
		}
	}()
	return s
}

func (s *service) add(p *pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pods = append(s.pods, p)
}

// kill lets the pod make no further request. Its connections may finish, since breaking them
// would fail admission requests for a reason other than TLS.
func (s *service) kill(p *pod) {
	p.cut.Store(true)
	s.mu.Lock()
	s.pods = slices.DeleteFunc(s.pods, func(other *pod) bool { return other == p })
	s.mu.Unlock()
	p.open.Wait()
	p.stop()
}

func (s *service) pick() *pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range rand.Perm(len(s.pods)) {
		if p := s.pods[i]; p.ready() == nil {
			p.open.Add(1)
			return p
		}
	}
	return nil
}

func (s *service) forward(client net.Conn) {
	defer client.Close()
	p := s.pick()
	if p == nil {
		return
	}
	defer p.open.Done()
	server, err := net.Dial("tcp", p.webhooks)
	if err != nil {
		return
	}
	defer server.Close()
	// An API server may open a connection and not use it.
	_ = server.SetDeadline(time.Now().Add(20 * time.Second))
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}
