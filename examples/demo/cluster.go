package main

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/secretkit/secretkit/secrettest/controlplane"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// startRealCluster installs the example's CRD, role and bindings, and returns a
// kubeconfig for its service account. With no kubelet, its Deployment starts nothing.
func (s *demo) startRealCluster() (kubeconfig []byte) {
	fmt.Println("==> starting etcd and kube-apiserver")
	plane, err := controlplane.Start(controlplane.Options{CRDs: []string{s.config("crd.yaml")}})
	s.must(err)
	s.client = plane.Client
	s.adminKubeconfig = plane.Env.KubeConfig
	s.stopCluster = plane.Stop

	s.deploy()
	s.create("", s.manifests("role.yaml")...)
	user, err := plane.Env.AddUser(envtest.User{Name: fmt.Sprintf("system:serviceaccount:%[1]s-system:%[1]s-operator", s.name)}, nil)
	s.must(err)
	kubeconfig, err = user.KubeConfig()
	s.must(err)
	return kubeconfig
}

// startSimulatedCluster is startRealCluster for a machine with no API server.
// The operators are the same binaries, but nothing enforces their roles.
func (s *demo) startSimulatedCluster() (kubeconfig []byte) {
	fmt.Println("==> starting the SIMULATED cluster, since there is no kube-apiserver; it does not enforce RBAC")
	var opts sim.Options
	for _, obj := range s.manifests("crd.yaml") {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		s.must(runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, crd))
		opts.CRDs = append(opts.CRDs, crd)
	}
	cluster, err := sim.New(opts)
	s.must(err)
	// The cluster has to outlive the operators, also after an interrupt.
	ctx, cancel := context.WithCancel(context.WithoutCancel(s.ctx))
	s.client = cluster.Client()
	s.stopCluster = func() error {
		cancel()
		return nil
	}
	s.adminKubeconfig, err = cluster.Serve(ctx)
	s.must(err)

	s.deploy()
	return s.adminKubeconfig
}

// deploy creates deploy.yaml. No Service routes here, so a webhook gets a URL on loopback.
func (s *demo) deploy() {
	s.webhookAddress = s.freeAddress()
	for _, obj := range s.manifests("deploy.yaml") {
		webhooks, _ := obj.Object["webhooks"].([]any)
		for _, item := range webhooks {
			webhook := item.(map[string]any)
			path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
			webhook["clientConfig"] = map[string]any{"url": "https://" + s.webhookAddress + path}
		}
		s.create("", obj)
	}
}
