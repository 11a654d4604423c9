package main

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

func testOperatorWithItsWebhook(t *testing.T, plane *controlplane.ControlPlane) {
	namespace, ctx := plane.Namespace(t), t.Context()

	// No Service routes here, so the webhook gets a URL on loopback.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	address := listener.Addr().(*net.TCPAddr)
	manifests, err := os.ReadFile("config/deploy.yaml")
	must(t, err)
	service := regexp.MustCompile(`service: \{name: pki-webhook, namespace: pki-system, path: (.*)\}`)
	if !service.Match(manifests) {
		t.Fatal("config/deploy.yaml has no webhook for the Service that run names")
	}
	deploy := filepath.Join(t.TempDir(), "deploy.yaml")
	must(t, os.WriteFile(deploy, service.ReplaceAll(manifests, []byte("url: https://"+address.String()+"$1")), 0o600))
	plane.Create(t, namespace, deploy)

	options := managerOptions()
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", new(true)
	options.WebhookServer = webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: address.Port})
	mgr, err := ctrl.NewManager(plane.AsRole(t, "config/role.yaml"), options)
	must(t, err)
	running, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- run(running, mgr, "127.0.0.1") }()
	stop := sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(stop)

	create := func(name string, spec ClusterSpec, opts ...client.CreateOption) error {
		spec.Image = "example.com/db-server:1"
		return plane.Client.Create(ctx, &Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}, opts...)
	}
	refuses := func(err error, cause string) bool { return err != nil && strings.Contains(err.Error(), cause) }
	eventually(t, "the API server trusts the webhook", func() bool {
		return refuses(create("bad", ClusterSpec{TrustedCAs: "?"}, client.DryRunAll), "spec.trustedCAs is not PEM")
	})
	for cause, templates := range map[string]map[string]string{
		"line 1":    {"url": "{{ .password"},
		"line 2":    {"url": "\n{{ .signing.key }}"},
		`"host"`:    {"host": "elsewhere"},
		`"my file"`: {"my file": "{{ .password }}"},
	} {
		if err := create("bad", ClusterSpec{ClientTemplates: templates}); !refuses(err, "spec.clientTemplates") || !refuses(err, cause) {
			t.Errorf("got %v, want a refusal with %s", err, cause)
		}
	}
	longest := strings.Repeat("x", 52)
	if err := create(longest+"x", ClusterSpec{}); !refuses(err, "at most 52") {
		t.Errorf("a name that is too long for a StatefulSet: %v", err)
	}
	if err := create("bad", ClusterSpec{Replicas: maxReplicas + 1}); !refuses(err, "spec.replicas") {
		t.Errorf("more replicas than get a certificate: %v", err)
	}

	must(t, create(longest, ClusterSpec{Replicas: maxReplicas}))
	plane.Create(t, namespace, "config/sample.yaml")
	c := &Cluster{}
	for _, name := range []string{longest, "orders"} {
		eventually(t, name+" is ready", func() bool {
			must(t, plane.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, c))
			return meta.IsStatusConditionTrue(c.Status.Conditions, "Ready")
		})
	}

	patch := func(text string) error {
		return plane.Client.Patch(ctx, c, client.RawPatch(types.MergePatchType, []byte(text)))
	}
	if err := patch(`{"spec":{"clientTemplates":{"url":"{{"}}}`); !refuses(err, "spec.clientTemplates") {
		t.Errorf("an edit with a broken template: %v", err)
	}
	stop()
	must(t, patch(`{"metadata":{"annotations":{"`+rotateCA+`":"while the webhook is down"}}}`))
}
