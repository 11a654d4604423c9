package main

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

const (
	roleApp       = "app"
	roleSuperuser = "superuser"

	// This operator runs no server or pod that it could ask, so each stage of a rotation waits
	// for a fixed time. An operator that runs them uses Plan.Accept and rotation.RolledOut.
	serverDelay = 2 * time.Minute // for the database to read password.next from the mounted Secret
	clientDelay = time.Hour       // for the clients to reload the password
)

func (p *pass) ensurePasswords(ctx context.Context) error {
	appErr := p.ensureAppPassword(ctx)
	_, err := p.ensure(ctx, p.login(roleSuperuser, policy.Once(corev1.BasicAuthPasswordKey, policy.Password(32))))
	return errors.Join(appErr, err)
}

// ensureAppPassword rotates the password in stages. The database gets the new password before
// the clients do, and keeps the old one until they have had time to reload.
func (p *pass) ensureAppPassword(ctx context.Context) error {
	password := policy.Rotating(corev1.BasicAuthPasswordKey, policy.Password(32), policy.Triggers{
		Token: policy.Text(p.cluster.Annotations[rotateAnnotation]), Now: p.now,
	})
	password.Staged = true
	res, err := p.write(ctx, p.login(roleApp, password))
	if err != nil {
		return err
	}
	p.appPassword, err = rotation.Drive(ctx, res, password.Key, rotation.Plan{
		Publish: []rotation.Gate{rotation.After(serverDelay)},
		Revoke:  []rotation.Gate{rotation.After(clientDelay)},
		Now:     p.now,
	})
	p.recheckAt = append(p.recheckAt, p.appPassword.RecheckAt) // in place of res.RecheckAt
	return err
}

func (p *pass) login(role string, password policy.Entry) secretkit.Secret {
	return secretkit.Secret{
		Name:      p.cluster.secretName(role),
		Type:      corev1.SecretTypeBasicAuth,
		Ownership: ownership.Options{Adopt: p.Adopt},
		Data: []policy.Entry{
			{Key: corev1.BasicAuthUsernameKey, Update: policy.None, Value: policy.Text(role)},
			password,
		},
	}
}
