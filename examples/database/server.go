package main

import (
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

// The keys of the server's Secret.
const (
	operatorPassword = "operator-password"
	confFile         = "valkey.conf"
	aclFile          = "users.acl"
)

// Server is what the operator asks of a running database.
type Server interface {
	// SetPasswords has the application's user accept these, and no others.
	SetPasswords(ctx context.Context, login Login, passwords [][]byte) error
	// LoadCertificate has the server read its mounted files again, unless it presents
	// cert already. It reports whether it then does.
	LoadCertificate(ctx context.Context, login Login, cert []byte) (bool, error)
}

// Login is how the operator gets in.
type Login struct {
	Database *Database
	// Data has the operator's password, and the keys of the clients' TLS Secret.
	Data policy.Data
}

// acceptPasswords sets the files that the server starts with, and the running server.
// It sets the whole list each time: adding and dropping single passwords would go
// wrong when an older backup is restored.
func (p *pass) acceptPasswords(ctx context.Context, passwords [][]byte, confirm func(context.Context) error) error {
	_, err := p.Secrets.Ensure(ctx, p.db, secretkit.Secret{Name: p.db.secretName("server"), Confirm: confirm, Data: []policy.Entry{
		policy.Once(operatorPassword, policy.Password(32)),
		policy.Always(aclFile, policy.From(operatorPassword, func(own []byte) ([]byte, error) { return renderACL(own, passwords) })),
		policy.Always(confFile, renderConf),
	}})
	if err != nil {
		return err
	}
	login, err := p.login(ctx)
	if err != nil {
		return err
	}
	// Passwords from a stale cache would revoke the one in use.
	if err := confirm(ctx); err != nil {
		return err
	}
	return p.Server.SetPasswords(ctx, login, passwords)
}

func (p *pass) loadCertificate(ctx context.Context, cert []byte) (bool, error) {
	login, err := p.login(ctx)
	if err != nil {
		return false, err
	}
	loaded, err := p.Server.LoadCertificate(ctx, login, cert)
	if !loaded { // The kubelet updates a mounted Secret after a while, and no event says when.
		p.recheckAt = append(p.recheckAt, p.now.Add(2*time.Second))
	}
	return loaded, err
}

// login reads what is stored, so that a step which fails does not lock the other out.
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
