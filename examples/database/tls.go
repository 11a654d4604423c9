package main

import (
	"context"
	"errors"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// ensureTLS writes the CA and both certificates. During a CA rotation, it advances to the next
// stage once the server and every client have loaded their current Secret.
func ensureTLS(ctx context.Context, p *pass) error {
	serverLeaf := pki.Leaf{CommonName: p.db.Name, Hosts: p.db.hosts()}
	clientLeaf := pki.Leaf{CommonName: appUser}
	ca, caErr := p.ensure(ctx, "ca", pki.CA{
		CommonName: p.db.Name + "-ca", Token: p.request(rotateCA), Now: p.now,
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
	if serverErr != nil || clientsErr != nil {
		return errors.Join(caErr, serverErr, clientsErr)
	}
	rolledOut, clientsErr := p.rollClients(ctx, clients, ca.Rotation(pki.CACert).Stage != "")
	loaded, err := p.loadCertificate(ctx, server.Data[pki.TLSCert])
	if rolledOut && loaded {
		_, err = ca.Advance(ctx, pki.CACert)
	}
	return errors.Join(caErr, clientsErr, err)
}
