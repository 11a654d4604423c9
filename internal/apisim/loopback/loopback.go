// Package loopback makes an in-process API server available to other processes on the
// same machine.
package loopback

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
)

const unauthorized = `{"kind":"Status","apiVersion":"v1","status":"Failure","message":"Unauthorized","reason":"Unauthorized","code":401}`

// An identity is the TLS certificate that all servers in this process use. TLS is
// required because client-go does not send a token without it.
type identity struct {
	chain []byte // as PEM, with the CA
	pair  tls.Certificate
}

var ownIdentity = sync.OnceValues(func() (identity, error) {
	chain, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost"})
	if err != nil {
		return identity{}, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	return identity{chain, pair}, err
})

// Serve forwards requests to api until ctx is done. It listens on a free port of
// 127.0.0.1, and accepts only requests with the token in the returned kubeconfig.
func Serve(ctx context.Context, api http.RoundTripper, namespace string) (kubeconfig []byte, _ error) {
	own, err := ownIdentity()
	if err != nil {
		return nil, fmt.Errorf("making a certificate: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	token := rand.Text()
	// Clients can disconnect at any time, which is not worth logging.
	silent := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Transport: api, FlushInterval: -1, ErrorLog: silent,
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.Header.Del("Authorization") },
	}
	server := &http.Server{
		ErrorLog:    silent,
		TLSConfig:   &tls.Config{Certificates: []tls.Certificate{own.pair}},
		BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1 {
				forward.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, unauthorized)
		}),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }() // It returns once it is closed.
	context.AfterFunc(ctx, func() { _ = server.Close() })

	const name = "sim"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + listener.Addr().String(), CertificateAuthorityData: own.chain}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	})
}
