package main

import (
	"context"
	"errors"
	"time"

	"github.com/secretkit/secretkit/policy"
)

// ensurePassword rotates the password in stages. The server accepts the new password before
// any client gets it, and accepts the old password until every client has rolled out.
func ensurePassword(ctx context.Context, p *pass) error {
	maxAge := time.Duration(p.db.Spec.MaxPasswordAgeDays) * 24 * time.Hour
	password := policy.Rotating("password", policy.Password(32), policy.Triggers{Token: p.request(rotatePassword), MaxAge: maxAge, Now: p.now})
	password.Staged = true
	password.Supplied = p.sources.Supplied(p.db, p.db.Spec.PasswordSecretName, "password")
	app, ensureErr := p.ensure(ctx, "app", policy.Always("username", policy.Text(appUser)), password)
	if app.Data == nil { // If only the user's Secret is bad, Data is set and the rotation can continue.
		return ensureErr
	}
	if err := p.acceptPasswords(ctx, app.Values("password"), app.Confirm); err != nil {
		return errors.Join(ensureErr, err)
	}
	stage := app.Rotation("password").Stage
	rolledOut, err := p.rollClients(ctx, app, stage == policy.Published)
	if err == nil && (stage == policy.Proposed || rolledOut) {
		_, err = app.Advance(ctx, "password")
	}
	return errors.Join(ensureErr, err)
}
