// Package pki declares a CA, leaf certificates, trust bundles and signing keys, each as a
// [policy.Entry]. It does no I/O and imports no Kubernetes code.
//
//	ca, err := writer.Ensure(ctx, db, secretkit.Secret{
//		Name: "db-ca",
//		Data: []policy.Entry{pki.CA{CommonName: "db-ca"}.Entry()},
//	})
//	if err != nil {
//		return err
//	}
//	issuer := pki.Issuer{CA: ca}
//	server, err := writer.Ensure(ctx, db, secretkit.Secret{
//		Name: "db-tls",
//		Data: []policy.Entry{
//			issuer.Leaf(pki.Leaf{Hosts: []string{"db.shop.svc"}}),
//			issuer.Bundle("ca.crt"),
//		},
//	})
//
// Store the [CA] in a Secret that no pod mounts. Give each peer (a server or a client) a
// Secret with an [Issuer.Leaf] and an [Issuer.Bundle].
//
// Renewing a CA keeps its key, so it does not disrupt any peer. Replacing a CA with a new
// key takes two stages, which you end with secretkit.Result.Advance:
//
//   - In the stage Proposed, bundles contain both CAs and the old CA signs. End this stage
//     once every peer has loaded its bundle.
//   - In the stage Published, the new CA signs, so every leaf is reissued. End this stage
//     once every peer has loaded its new leaf. The old CA is then removed from the bundles.
//
// New keys are ECDSA P-256 in PKCS#8, unless you set an [Algorithm] or an [Encoding]. A process
// checks the signatures of stored certificates once, and not in every reconcile. Errors never
// quote a key or a certificate.
package pki
