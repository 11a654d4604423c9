// Package keystore declares PKCS#12 stores for Java, each as one [policy.Entry]. It does no I/O
// and imports no Kubernetes code.
//
//	entries := []policy.Entry{
//		issuer.Leaf(pki.Leaf{Hosts: []string{"db.shop.svc"}}),
//		issuer.Bundle("ca.crt"),
//		policy.Once("store-password", policy.Password(32)),
//		keystore.Keystore("keystore.p12", "tls", "store-password"),
//		keystore.Truststore("truststore.p12", "ca.crt", "store-password"),
//	}
//
// A store is made again only when its certificates, its key or its password change. One that was
// adopted or edited is opened once, and kept if its content is right.
//
// New stores use AES-256 and SHA-256, which Java reads since 8u301 and 11.0.12. A password must be
// printable ASCII, because Java 17 opens no store with any other. Errors never quote a value.
package keystore
