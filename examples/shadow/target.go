package main

import (
	"context"

	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// deliver writes the credential into the second cluster, under the name that it has at home.
func (r *Reconciler) deliver(ctx context.Context, app *App, credential secretkit.Result) error {
	_, err := r.In(r.Target, r.HomeName, r.TargetName).Ensure(ctx, app, secretkit.Secret{
		Namespace: r.Namespace, Name: credential.Name,
		Ownership: ownership.Options{Fixed: managedBy},
		Data:      []policy.Entry{policy.Always("username", credential.Source("username")), policy.Always("token", credential.Source("token"))},
	})
	return err
}

// addTarget adds the cluster of a kubeconfig file to mgr. It makes no request, so the operator
// starts even while that cluster is down.
//
// WARNING: never pass a tenant's kubeconfig. It can make the operator run a command or send a file.
func addTarget(mgr ctrl.Manager, kubeconfig, namespace string) (cluster.Cluster, error) {
	// In a pod, clientcmd.BuildConfigFromFlags would take an empty file for the pod's own cluster.
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // Leave rate limits to the API server, as ctrl.GetConfig does.
	target, err := cluster.New(config, ownership.ClusterOption(namespace))
	if err != nil {
		return nil, err
	}
	return target, mgr.Add(target)
}
