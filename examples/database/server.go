package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// These are the keys of the server's Secret.
const (
	operatorPassword = "operator-password"
	confFile         = "valkey.conf"
	aclFile          = "users.acl"
)

// Server is the operator's interface to a running database.
type Server interface {
	// SetPasswords makes passwords the only valid passwords of the application's user.
	SetPasswords(ctx context.Context, login Login, passwords [][]byte) error
	// LoadCertificate makes the server reload its mounted files, unless it already presents
	// cert. It reports whether the server presents cert afterwards.
	LoadCertificate(ctx context.Context, login Login, cert []byte) (bool, error)
}

// Login holds the operator's credentials for a Database.
type Login struct {
	Database *Database
	// Data holds the operator's password and the keys of the clients' TLS Secret.
	Data policy.Data
}

// acceptPasswords returns a function that sets the whole list of passwords, in the server's
// startup files and in the running server.
func (p *pass) acceptPasswords(app secretkit.Result) func(context.Context, []policy.Data) error {
	return func(ctx context.Context, _ []policy.Data) error {
		passwords := app.Values("password")
		_, err := p.Secrets.Ensure(ctx, p.db, secretkit.Secret{Name: p.db.secretName("server"), Confirm: app.Confirm, Data: []policy.Entry{
			policy.Once(operatorPassword, policy.Password(32)),
			policy.Always(aclFile, policy.From(operatorPassword, func(own []byte) ([]byte, error) { return renderACL(own, passwords) })),
			policy.Always(confFile, renderConf),
		}})
		login, loginErr := p.login(ctx)
		if err != nil || loginErr != nil {
			return cmp.Or(err, loginErr)
		}
		return p.Server.SetPasswords(ctx, login, passwords)
	}
}

// loadCertificate returns "" once the server presents cert, and otherwise says what is missing.
func (p *pass) loadCertificate(ctx context.Context, cert []byte) (lag string, err error) {
	login, err := p.login(ctx)
	if err != nil {
		return "the server cannot be reached", err
	}
	if loaded, err := p.Server.LoadCertificate(ctx, login, cert); !loaded {
		p.recheckAt = append(p.recheckAt, p.now.Add(2*time.Second)) // No event says when the kubelet has updated the files.
		return "the server has not loaded its certificate", err
	}
	return "", nil
}

// login reads the operator's credentials from the stored Secrets. It does not use the results
// of other steps, so the TLS and password steps can each log in if the other fails.
func (p *pass) login(ctx context.Context) (Login, error) {
	if !p.serverIsReady {
		return Login{}, outcome.PreconditionsNotMet(errors.New("the server is not ready"))
	}
	refs := []snapshot.Ref{{Name: p.db.secretName("server"), Key: operatorPassword}}
	for _, key := range []string{pki.TLSCert, pki.TLSKey, pki.CACert} {
		refs = append(refs, snapshot.Ref{Name: p.db.secretName("client-tls"), Key: key})
	}
	values, err := snapshot.New(p.Secrets.Live).Read(ctx, p.db, refs, snapshot.ReadOptions{})
	if err != nil {
		return Login{}, fmt.Errorf("the operator's login: %w", err)
	}
	login := Login{Database: p.db, Data: policy.Data{}}
	for i, value := range values {
		login.Data[refs[i].Key] = value.Bytes()
	}
	return login, nil
}
