package main

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/rotation"
)

// stampClients sets a rollout annotation (a stamp) for the Secret on each client Deployment, so
// that its pods roll when the Secret changes. The gates open once no pod has older values, not
// even that of a Job or of a Deployment that is missing from the list.
func (p *pass) stampClients(ctx context.Context, secret secretkit.Result) (gates []rotation.Gate, _ error) {
	var list appsv1.DeploymentList
	errs := []error{p.Secrets.Client.List(ctx, &list, client.InNamespace(p.db.Namespace), client.MatchingLabels{clientLabel: p.db.Name})}
	for _, d := range list.Items {
		changed, err := secret.Stamp(ctx, &d.Spec.Template, secret.Name)
		if changed {
			err = p.Secrets.Client.Update(ctx, &d)
		}
		errs = append(errs, err)
		gates = append(gates, rotation.RolledOut(secret, &d, secret.Name))
	}
	return append(gates, rotation.NoOlderPods(secret)), errors.Join(errs...)
}
