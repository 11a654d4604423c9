package main

import (
	"context"
	"errors"
	"time"

	"github.com/secretkit/secretkit/policy"
)

// ensurePassword gives the server a new password before the clients, and takes the old one away after them.
func ensurePassword(ctx context.Context, p *pass) error {
	maxAge := time.Duration(p.db.Spec.MaxPasswordAgeDays) * 24 * time.Hour
	password := policy.Rotating("password", policy.Password(32), policy.Triggers{Token: p.request(rotatePassword), MaxAge: maxAge, Now: p.now})
	password.Staged = true
	password.Supplied = p.sources.Supplied(p.db, p.db.Spec.PasswordSecretName, "password")
	app, ensureErr := p.ensure(ctx, "app", policy.Always("username", policy.Text(appUser)), password)
	if app.Data == nil { // If only the user's Secret is at fault, carry on with what is stored.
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
