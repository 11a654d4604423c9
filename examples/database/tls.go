package main

import (
	"context"
	"errors"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

// ensureTLS writes the CA and both certificates. Each stage of the CA's replacement waits until
// the server and every client have loaded their current Secret.
func (p *pass) ensureTLS(ctx context.Context) error {
	serverLeaf := pki.Leaf{CommonName: p.db.Name, Hosts: p.db.hosts()}
	clientLeaf := pki.Leaf{CommonName: appUser}
	ca, caErr := p.ensure(ctx, "ca", pki.CA{
		CommonName: p.db.Name + "-ca", Token: policy.Text(p.db.Annotations[rotateCA]), Now: p.now,
		Supplied: p.sources.SuppliedKeys(p.db, p.db.Spec.CASecretName), Leaves: []pki.Leaf{serverLeaf, clientLeaf},
	}.Entry())
	if ca.Data == nil { // If only the user's Secret is bad, Data is set and the stored CA still signs.
		return caErr
	}
	issuer := pki.Issuer{CA: ca, Now: p.now}
	// Valkey does not report which CAs it trusts, but it does present its certificate. Reissue
	// that certificate with each new bundle, to see when the bundle has been loaded.
	serverPair := issuer.Leaf(serverLeaf)
	serverPair.When.Inputs = policy.ValuesOf(pki.CACert)
	server, serverErr := p.ensure(ctx, "server-tls", issuer.Bundle(pki.CACert), serverPair)
	clients, clientsErr := p.ensure(ctx, "client-tls", issuer.Bundle(pki.CACert), issuer.Leaf(clientLeaf))
	p.recheckAt = append(p.recheckAt, server.RecheckAt, clients.RecheckAt)
	if serverErr != nil || clientsErr != nil {
		return errors.Join(caErr, serverErr, clientsErr)
	}
	loaded, clientsErr := p.stampClients(ctx, clients)
	serverLag, serverErr := p.loadCertificate(ctx, server.Data[pki.TLSCert])
	loaded = append(loaded, rotation.GateFunc(func(context.Context) (string, error) { return serverLag, nil }))
	status, err := rotation.Drive(ctx, ca, pki.CACert, rotation.Plan{Publish: loaded, Revoke: loaded, Now: p.now})
	p.record(status, &p.db.Status.CA)
	return errors.Join(caErr, clientsErr, serverErr, err)
}
