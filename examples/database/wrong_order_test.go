//go:build gallery

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest"
)

// This runs the harness three more times, so it needs "go test -tags gallery".
func TestWrongOrderIsFound(t *testing.T) {
	type mistake func(context.Context, *pass, secretkit.Result) error
	advance := func(ctx context.Context, app secretkit.Result) (secretkit.Result, error) {
		if app.Rotation("password").Stage == "" {
			return app, nil
		}
		return app.Advance(ctx, "password")
	}
	for cause, rotate := range map[string]mistake{
		"the password is published, and the server does not accept it": func(ctx context.Context, p *pass, app secretkit.Result) (err error) {
			if app.Rotation("password").Stage == policy.Proposed {
				_, err = advance(ctx, app)
				return err
			}
			return ensurePassword(ctx, p)
		},
		"a rotation is stuck": func(ctx context.Context, p *pass, app secretkit.Result) error {
			return p.acceptPasswords(ctx, app.Values("password"), app.Confirm)
		},
		"has a password that is revoked": func(ctx context.Context, p *pass, app secretkit.Result) error {
			if err := p.acceptPasswords(ctx, app.Values("password"), app.Confirm); err != nil {
				return err
			}
			_, err := p.rollClients(ctx, app, false)
			if err == nil {
				_, err = advance(ctx, app)
			}
			return err
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := subject(func(ctx context.Context, p *pass) error {
				password := policy.Rotating("password", policy.Password(32), policy.Triggers{Token: p.request(rotatePassword), MaxAge: 30 * 24 * time.Hour, Now: p.now})
				password.Staged = true
				app, err := p.ensure(ctx, "app", policy.Always("username", policy.Text(appUser)), password)
				if err != nil {
					return err
				}
				return rotate(ctx, p, app)
			})
			// These mistakes need no rare schedule, and the built-in rules would ask for many more runs.
			s.Schedules = 8
			s.Skip = []secrettest.Rule{secrettest.Deterministic, secrettest.HistoryFree, secrettest.CrashSafe, secrettest.Converges, secrettest.Quiet}
			findings, err := secrettest.Find(t, s)
			if err != nil {
				t.Fatal(err)
			}
			if !slices.ContainsFunc(findings, func(f secrettest.Finding) bool {
				return (f.Rule == noRefusedLogin || f.Rule == rotationEnds) && strings.Contains(fmt.Sprint(f), cause)
			}) {
				t.Errorf("the findings are %v", findings)
			}
		})
	}
}
