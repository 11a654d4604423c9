package pki_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// In an operator, pass the entries to secretkit.Writer.Ensure, and use the Result for the
// CA's Secret as the Store.
func Example() {
	ctx, now := context.Background(), time.Now()
	ca, err := policy.Decide(ctx, policy.Stored{}, []policy.Entry{pki.CA{CommonName: "db-ca"}.Entry()})
	if err != nil {
		log.Fatal(err)
	}
	store, err := pki.Fixed(ca.Data, now)
	if err != nil {
		log.Fatal(err)
	}

	issuer := pki.Issuer{CA: store}
	server, err := policy.Decide(ctx, policy.Stored{}, []policy.Entry{
		issuer.Leaf(pki.Leaf{Hosts: []string{"db.shop.svc"}}),
		issuer.Bundle("ca.crt"),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(server.Data, server.RecheckAt.Sub(now).Round(time.Hour))
	// Output: ["ca.crt" "tls.crt" "tls.key"] 1440h0m0s
}
