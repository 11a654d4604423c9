package keystore_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/pki/keystore"
	"github.com/secretkit/secretkit/policy"
)

// In an operator, pass the entries to secretkit.Writer.Ensure, and use the Result for the
// CA's Secret as the issuer's CA.
func Example() {
	ctx := context.Background()
	ca, err := policy.Decide(ctx, policy.Stored{}, []policy.Entry{pki.CA{CommonName: "db-ca"}.Entry()})
	if err != nil {
		log.Fatal(err)
	}
	store, err := pki.Fixed(ca.Data, time.Time{})
	if err != nil {
		log.Fatal(err)
	}

	issuer := pki.Issuer{CA: store}
	server, err := policy.Decide(ctx, policy.Stored{}, []policy.Entry{
		issuer.Leaf(pki.Leaf{Hosts: []string{"db.shop.svc"}}),
		issuer.Bundle("ca.crt"),
		policy.Once("store-password", policy.Password(32)),
		keystore.Keystore("keystore.p12", "tls", "store-password"),
		keystore.Truststore("truststore.p12", "ca.crt", "store-password"),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(server.Data)
	// Output: ["ca.crt" "keystore.p12" "store-password" "tls.crt" "tls.key" "truststore.p12"]
}
