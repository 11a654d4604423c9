package main

import (
	"context"
	"errors"
	"time"

	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

// ensurePassword rotates the password in stages. The server accepts the new password before
// any client gets it, and accepts the old password until every client has rolled out.
func (p *pass) ensurePassword(ctx context.Context) error {
	maxAge := time.Duration(p.db.Spec.MaxPasswordAgeDays) * 24 * time.Hour
	password := policy.Rotating("password", policy.Password(32), policy.Triggers{Token: policy.Text(p.db.Annotations[rotatePassword]), MaxAge: maxAge, Now: p.now})
	password.Staged = true
	password.Supplied = p.sources.Supplied(p.db, p.db.Spec.PasswordSecretName, "password")
	app, ensureErr := p.ensure(ctx, "app", policy.Always("username", policy.Text(appUser)), password)
	if app.Data == nil { // If only the user's Secret is bad, Data is set and the rotation can continue.
		return ensureErr
	}
	rolledOut, clientsErr := p.stampClients(ctx, app)
	status, err := rotation.Drive(ctx, app, "password", rotation.Plan{Accept: p.acceptPasswords(app), Revoke: rolledOut, Now: p.now})
	p.record(status, &p.db.Status.Password)
	return errors.Join(ensureErr, clientsErr, err)
}
