package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

const (
	roleCA          = "ca"
	roleServer      = "server"
	roleReplication = "replication"

	lifetime    = 90 * 24 * time.Hour
	renewBefore = 7 * 24 * time.Hour
)

func (p *pass) ensureCertificates(ctx context.Context, serverNames []string) error {
	server := pki.Leaf{CommonName: metadata.ShortName(p.cluster.Name), Hosts: serverNames, Lifetime: lifetime, RenewBefore: renewBefore}
	replica := pki.Leaf{CommonName: roleReplication, Lifetime: lifetime, RenewBefore: renewBefore}
	ensureLeaves := func(ca pki.Store) error {
		return errors.Join(p.ensureLeaf(ctx, roleServer, server, ca), p.ensureLeaf(ctx, roleReplication, replica, ca))
	}
	if name := p.cluster.Spec.Certificates.CASecretName; name != "" {
		ca, err := p.readUsersCA(ctx, name, server, replica)
		if err != nil {
			return fmt.Errorf("the CA in secret %s: %w", name, err)
		}
		return errors.Join(ensureLeaves(ca), p.retireOwnCA(ctx))
	}
	ca, err := p.ensure(ctx, p.ownCA())
	if err != nil {
		return err
	}
	return ensureLeaves(ca)
}

func (p *pass) ensureLeaf(ctx context.Context, role string, leaf pki.Leaf, ca pki.Store) error {
	issuer := pki.Issuer{CA: ca, Now: p.now}
	_, err := p.ensure(ctx, secretkit.Secret{
		Name: p.cluster.secretName(role), Type: corev1.SecretTypeTLS,
		Ownership: p.pkiOwnership(role), Data: []policy.Entry{issuer.Leaf(leaf), issuer.Bundle(pki.CACert)},
	})
	return err
}

// ownCA declares the Secret of the CA that the operator generates and renews.
func (p *pass) ownCA() secretkit.Secret {
	opts := p.pkiOwnership(roleCA)
	opts.Fixed.Labels[publishLabel] = "true"
	ca := pki.CA{CommonName: metadata.ShortName(p.cluster.Name + "-" + roleCA), Lifetime: lifetime, RenewBefore: renewBefore, Now: p.now}
	return secretkit.Secret{Name: p.cluster.secretName(roleCA), Ownership: opts, Data: []policy.Entry{ca.Entry()}}
}

// retireOwnCA keeps the CA that the operator generated before the user supplied one, so that
// the user can switch back. The Secret's metadata still follows the Cluster, but the CA is not
// renewed or published.
func (p *pass) retireOwnCA(ctx context.Context) error {
	want := p.ownCA()
	if want.Name == p.cluster.Spec.Certificates.CASecretName {
		return nil
	}
	key := client.ObjectKey{Namespace: p.cluster.Namespace, Name: want.Name}
	if err := p.Secrets.Client.Get(ctx, key, &corev1.Secret{}); err != nil {
		return client.IgnoreNotFound(err)
	}
	want.Ownership.Adopt = false
	want.Ownership.Fixed.Labels[publishLabel] = "false"
	want.Data[0].Update = policy.None
	_, err := p.ensure(ctx, want)
	if errors.Is(err, secretkit.ErrCredentialLost) || errors.Is(err, ownership.ErrUnowned) || errors.Is(err, ownership.ErrOwnedByOther) {
		return nil
	}
	return err
}

// readUsersCA reads the CA that the user supplied. It stores no copy, because this operator
// runs no pods that a change of CA would have to wait for. It returns an error unless the CA
// can sign every leaf, so that the leaves never end up with different CAs.
func (p *pass) readUsersCA(ctx context.Context, name string, leaves ...pki.Leaf) (pki.Store, error) {
	data, err := snapshot.New(p.Secrets.Live).SuppliedKeys(p.cluster, name)(ctx, nil, nil)
	if err != nil {
		return nil, err
	}
	return pki.Fixed(data, p.now, leaves...)
}
