package main

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// A killer is a proxy before the API server. It holds an operator at a random request,
// before the server gets it or before the reply gets back, until the operator is killed.
type killer struct {
	*httptest.Server
	kubeconfig string
	left       atomic.Int32 // the requests before it strikes; it never does from zero
	holding    atomic.Bool
	armed      bool
	kills      int
}

func (s *demo) killer() *killer {
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(s.dir, "kubeconfig"))
	s.must(err)
	target, err := url.Parse(config.Host)
	s.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(config)
	s.must(err)

	k := &killer{kubeconfig: filepath.Join(s.dir, "proxy-kubeconfig")}
	k.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "/namespaces/shop/") || k.left.Add(-1) != 0 {
			proxy.ServeHTTP(w, r)
			return
		}
		if rand.N(2) == 0 {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
		}
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the context end with the connection.
		k.holding.Store(true)
		<-r.Context().Done()
	}))
	const text = `{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}`
	s.must(os.WriteFile(k.kubeconfig, fmt.Appendf([]byte("# A proxy on loopback.\n"), text, k.URL), 0o600))
	return k
}

// arm makes the killer hold the operator again and again, until disarm.
func (k *killer) arm() {
	k.armed = true
	k.left.Store(1 + rand.Int32N(150))
}

func (k *killer) disarm() {
	k.armed = false
	k.left.Store(0)
}

// strike kills and restarts the operator if it is being held.
func (k *killer) strike(o *operator) {
	if !k.holding.Swap(false) {
		return
	}
	k.kills++
	o.kill()
	o.start()
	if k.armed {
		k.arm()
	}
}

// close does not wait for the operator's watches, as the test server's own Close would.
func (k *killer) close() { _ = k.Config.Close() } // It fails only for a listener that is closed.
