package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/gomodule/redigo/redis"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	rotatePassword = "database.example.com/rotate-password"
	rotateCA       = "database.example.com/rotate-ca"
)

func newDatabase() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "database.example.com/v1", Kind: "Database"}}
}

// A rotator takes over the objects that examples/database created for its sample. For each
// rotation request it replaces the value, updates the server and restarts the pods. The end
// state is always correct, but logins fail during the rotation.
type rotator struct {
	client.Client // uncached
	address       string
}

func (r *rotator) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	db := newDatabase()
	if err := r.Get(ctx, req.NamespacedName, db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	edit := func(obj client.Object, name string, change func()) error {
		obj.SetNamespace(req.Namespace)
		obj.SetName(name)
		_, err := ctrl.CreateOrUpdate(ctx, r.Client, obj, func() error { change(); return nil })
		return err
	}
	// isNew records a rotation request on a Secret, and reports whether it differs from the
	// previous request.
	isNew := func(secret *corev1.Secret, request string) bool {
		was := secret.Annotations[request]
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, request, db.Annotations[request])
		return was != db.Annotations[request]
	}
	restart := func(pods *corev1.PodTemplateSpec, requests ...string) {
		for _, request := range requests {
			metav1.SetMetaDataAnnotation(&pods.ObjectMeta, request, db.Annotations[request])
		}
	}
	var app, ca, serverTLS, clientTLS, server corev1.Secret
	var set appsv1.StatefulSet
	var shop appsv1.Deployment
	leaf := func(secret *corev1.Secret) {
		if isNew(secret, rotateCA) {
			secret.Data["tls.crt"], secret.Data["tls.key"] = issue(ca.Data, db.Name, db.Name+"."+db.Namespace+".svc")
			secret.Data["ca.crt"] = ca.Data["ca.crt"]
		}
	}
	err := edit(&app, db.Name+"-app", func() {
		if isNew(&app, rotatePassword) {
			app.Data["password"] = []byte(rand.Text())
		}
	})
	if err == nil {
		err = edit(&ca, db.Name+"-ca", func() {
			if isNew(&ca, rotateCA) {
				ca.Data["ca.crt"], ca.Data["ca.key"] = issue(nil)
			}
		})
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	hash := fmt.Sprintf("#%x", sha256.Sum256(app.Data["password"]))
	err = errors.Join(
		edit(&serverTLS, db.Name+"-server-tls", func() { leaf(&serverTLS) }),
		edit(&clientTLS, db.Name+"-client-tls", func() { leaf(&clientTLS) }),
		edit(&server, db.Name+"-server", func() {
			server.Data["users.acl"] = regexp.MustCompile(`user app resetpass \S+`).ReplaceAll(server.Data["users.acl"], []byte("user app resetpass "+hash))
		}),
		edit(&set, db.Name, func() { restart(&set.Spec.Template, rotateCA) }),
		edit(&shop, "shop", func() { restart(&shop.Spec.Template, rotateCA, rotatePassword) }))
	if err == nil && r.setPassword(db.Name, clientTLS.Data, server.Data["operator-password"], hash) != nil {
		return ctrl.Result{RequeueAfter: 200 * time.Millisecond}, nil // The server is restarting.
	}
	return ctrl.Result{}, err
}

func (r *rotator) setPassword(host string, files map[string][]byte, operators []byte, hash string) error {
	pair, err := tls.X509KeyPair(files["tls.crt"], files["tls.key"])
	if err != nil {
		return err
	}
	config := &tls.Config{ServerName: host, Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(files["ca.crt"])
	conn, err := redis.Dial("tcp", r.address, redis.DialUseTLS(true), redis.DialTLSConfig(config), redis.DialReadTimeout(10*time.Second),
		redis.DialUsername("operator"), redis.DialPassword(string(operators)))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Do("ACL", "SETUSER", "app", "resetpass", hash)
	return err
}

// issue returns a leaf certificate signed by ca, or a new CA if ca is nil.
func issue(ca map[string][]byte, hosts ...string) (cert, key []byte) {
	private := ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, DNSNames: hosts, IsCA: ca == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: private}
	if ca != nil {
		signer = must(tls.X509KeyPair(ca["ca.crt"], ca["ca.key"]))
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, signer.Leaf, private.Public(), signer.PrivateKey))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
