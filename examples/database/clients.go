package main

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
)

// rollClients sets a rollout annotation (a stamp) for the Secret on each client Deployment, so
// that its pods roll when the Secret changes. If check is true, it also reports whether all
// their pods have the current stamp.
func (p *pass) rollClients(ctx context.Context, secret secretkit.Result, check bool) (rolledOut bool, err error) {
	var reader client.Reader = p.Secrets.Client
	if check { // A stale cache could miss a client.
		reader = p.Secrets.Live
	}
	var list appsv1.DeploymentList
	if err := reader.List(ctx, &list, client.InNamespace(p.db.Namespace), client.MatchingLabels{clientLabel: p.db.Name}); err != nil {
		return false, fmt.Errorf("listing the clients: %w", err)
	}
	rolledOut = check
	for i := range list.Items {
		d := &list.Items[i]
		changed, err := secret.Stamp(ctx, &d.Spec.Template, secret.Name)
		if changed {
			err = p.Secrets.Client.Update(ctx, d)
		}
		rolledOut = rolledOut && !changed
		if rolledOut && err == nil {
			rolledOut, err = secret.RolledOut(ctx, d, secret.Name)
		}
		if err != nil {
			return false, fmt.Errorf("deployment %s: %w", d.Name, err)
		}
	}
	return rolledOut, nil
}
