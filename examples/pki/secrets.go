package main

import (
	"crypto/x509"
	"strconv"
	"time"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/passwd"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/pki/keystore"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

const (
	username = "app"

	passwordKey      = "password"
	hashKey          = "password.scram"
	signingKey       = "signing.key"
	publicKeys       = "signing.pub"
	storePasswordKey = "store-password"
)

// caSecret declares the CA. No pod mounts it.
func caSecret(c *Cluster, now time.Time) secretkit.Secret {
	return secretkit.Secret{Name: c.Name + "-ca", Data: []policy.Entry{pki.CA{
		CommonName: c.Name + "-ca", Organizations: []string{c.Namespace}, Algorithm: pki.RSA2048,
		Token: policy.Text(c.Annotations[rotateCA]), Now: now,
	}.Entry()}}
}

// authSecret declares the key that signs tokens, and the clients' password with its hash.
func authSecret(c *Cluster, now time.Time) secretkit.Secret {
	signing := pki.KeyPair{Token: policy.Text(c.Annotations[rotateSigningKey]), Now: now}
	return secretkit.Secret{Name: c.Name + "-auth", Data: append(signing.Entries(),
		policy.Once(passwordKey, policy.Password(32)),
		passwd.SCRAM(hashKey, passwordKey),
	)}
}

// tlsSecret declares what the servers trust, and a certificate and a keystore for each of pods.
func tlsSecret(c *Cluster, issuer pki.Issuer, pods []string) secretkit.Secret {
	issuer.Trust = []policy.Source{policy.Text(c.Spec.TrustedCAs)}
	entries := []policy.Entry{
		policy.Once(storePasswordKey, policy.Password(32)),
		issuer.Bundle(pki.CACert),
		keystore.Truststore("truststore.p12", pki.CACert, storePasswordKey),
	}
	for i, pod := range pods {
		leaf := issuer.Leaf(pki.Leaf{
			Name: pod, CommonName: pod, Organizations: []string{c.Namespace}, OrganizationalUnits: []string{c.Name},
			Hosts:  []string{pod + "." + c.host(), c.host()},
			Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		})
		if i > 0 { // Reissue it with the first pod's; see stampedKeys.
			leaf.When.Inputs = policy.ValuesOf(pods[0] + ".crt")
		}
		entries = append(entries, leaf, keystore.Keystore(pod+".p12", pod, storePasswordKey))
	}
	// Nothing here is irreplaceable: a new store password only makes new stores.
	return secretkit.Secret{Name: c.Name + "-tls", Data: entries, Regenerate: true}
}

// stampedKeys lists the keys of tlsSecret that roll the pods. Of the certificates it has only the
// first pod's, so scaling rolls no pod. The others are reissued in the same write as that one, and
// are never older, so the same rollout delivers them before they are due.
func stampedKeys(c *Cluster) []string {
	return []string{storePasswordKey, pki.CACert, c.Name + "-0.crt"}
}

// clientSecret declares what a client needs to log in, followed by the user's own keys.
func clientSecret(c *Cluster, password policy.Source, bundle policy.Entry) secretkit.Secret {
	entries := []policy.Entry{
		bundle,
		policy.Always("host", policy.Text(c.host())),
		policy.Always("port", policy.Text(strconv.Itoa(port))),
		policy.Always("username", policy.Text(username)),
		policy.Always(passwordKey, password),
		policy.Always("jdbc-url", policy.From(passwordKey, func(password []byte) ([]byte, error) {
			return render.JDBC(render.Connection{
				Scheme: "postgresql", Host: c.host(), Port: port, Database: username, User: username, Password: string(password),
				Params: []render.Setting{{Key: "sslmode", Value: "verify-full"}, {Key: "sslrootcert", Value: "/etc/db/ca.crt"}},
			})
		})),
	}
	offered := []string{pki.CACert, "host", "port", "username", passwordKey, "jdbc-url"}
	return secretkit.Secret{Name: c.Name + "-client", Data: render.AppendTemplates(entries, c.Spec.ClientTemplates, offered...)}
}
