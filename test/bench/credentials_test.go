package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/passwd"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/pki/keystore"
	"github.com/secretkit/secretkit/policy"
)

// A fleet is a CA, a Secret with a leaf for each pod, and one with a password and a hash for each user.
type fleet struct {
	*rig
	algorithm pki.Algorithm
	size      int
}

func (r *rig) keep(name string, entries ...policy.Entry) (secretkit.Result, error) {
	w := secretkit.Writer{Client: r.cached, Live: r.live}
	return w.Ensure(r.ctx, r.owner, secretkit.Secret{Name: name, Data: entries})
}

// settle calls reconcile until the cache has all that it writes.
func (r *rig) settle(b testing.TB, reconcile func() error, secrets ...string) {
	for _, name := range secrets {
		r.settled(b, way{name, func(string) error { return reconcile() }})
	}
}

func (f fleet) ensureLeaves() error {
	ca, err := f.keep("ca", pki.CA{CommonName: "ca", Algorithm: f.algorithm}.Entry())
	if err != nil {
		return err
	}
	issuer := pki.Issuer{CA: ca}
	entries := []policy.Entry{issuer.Bundle("ca.crt")}
	for i := range f.size {
		pod := fmt.Sprint("db-", i)
		entries = append(entries, issuer.Leaf(pki.Leaf{Name: pod, Hosts: []string{pod + ".db.shop.svc"}, Algorithm: f.algorithm}))
	}
	_, err = f.keep("leaves", entries...)
	return err
}

// verifyLeaves asks what Ensure does: does each key match, and is each certificate from the CA,
// for its host, and far from expiry?
func (f fleet) verifyLeaves() error {
	ca, leaves := f.blank("ca"), f.blank("leaves")
	err := errors.Join(f.cached.Get(f.ctx, client.ObjectKeyFromObject(ca), ca), f.cached.Get(f.ctx, client.ObjectKeyFromObject(leaves), leaves))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca.Data["ca.crt"])
	for i := 0; err == nil && i < f.size; i++ {
		pod := fmt.Sprint("db-", i)
		var pair tls.Certificate
		if pair, err = tls.X509KeyPair(leaves.Data[pod+".crt"], leaves.Data[pod+".key"]); err == nil {
			_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: pod + ".db.shop.svc", CurrentTime: time.Now().AddDate(0, 1, 0)})
		}
	}
	return err
}

func (f fleet) ensureHashes() error {
	var entries []policy.Entry
	for i := range f.size {
		user := fmt.Sprint("user-", i)
		entries = append(entries, policy.Once(user, policy.Password(32)), passwd.Bcrypt(user+".hash", user))
	}
	_, err := f.keep("hashes", entries...)
	return err
}

func (f fleet) verifyHashes() error {
	hashes := f.blank("hashes")
	err := f.cached.Get(f.ctx, client.ObjectKeyFromObject(hashes), hashes)
	for i := 0; err == nil && i < f.size; i++ {
		user := fmt.Sprint("user-", i)
		err = bcrypt.CompareHashAndPassword(hashes.Data[user+".hash"], hashes.Data[user])
	}
	return err
}

func BenchmarkCredentials(b *testing.B) {
	compare := func(f fleet, name string, ensure, verify func() error, secrets ...string) {
		f.settle(b, ensure, secrets...)
		for range 5 {
			b.Run(name+"/Ensure", func(b *testing.B) { f.loop(b, ensure) })
			b.Run(name+"/Verify", func(b *testing.B) { f.loop(b, verify) })
		}
	}
	for _, algorithm := range []pki.Algorithm{pki.P256, pki.RSA2048} {
		f := fleet{newRig(b, 0, 0), algorithm, 100}
		compare(f, string(algorithm), f.ensureLeaves, f.verifyLeaves, "ca", "leaves")
	}
	f := fleet{rig: newRig(b, 0, 0), size: 100}
	compare(f, "Bcrypt", f.ensureHashes, f.verifyHashes, "hashes")
}

var cryptography = regexp.MustCompile(`^(crypto/(x509|rsa|ecdsa|pbkdf2)|golang.org/x/crypto/bcrypt|software.sslmate.com/src/go-pkcs12)\.`)

// cryptographyIn returns the packages that allocate while f runs, of those that parse, sign, verify or
// hash passwords. All of them allocate for that.
func cryptographyIn(f func()) []string {
	allocations := func() map[string]int64 {
		runtime.GC()
		runtime.GC()
		records := make([]runtime.MemProfileRecord, 100_000)
		n, _ := runtime.MemProfile(records, true)
		counts := map[string]int64{}
		for _, record := range records[:n] {
			for _, pc := range record.Stack() {
				if match := cryptography.FindStringSubmatch(runtime.FuncForPC(pc).Name()); match != nil {
					counts[match[1]] += record.AllocObjects
				}
			}
		}
		return counts
	}
	before, rate := allocations(), runtime.MemProfileRate
	runtime.MemProfileRate = 1
	f()
	runtime.MemProfileRate = rate
	after := allocations()
	maps.DeleteFunc(after, func(name string, count int64) bool { return count == before[name] })
	return slices.Sorted(maps.Keys(after))
}

func TestIdleEnsureMakesNoRequestSignatureOrPasswordHash(t *testing.T) {
	r := newRig(t, 0, 0)
	other, err := policy.Decide(r.ctx, policy.Stored{}, []policy.Entry{pki.CA{CommonName: "other"}.Entry()})
	must(t, err)
	reconcile := func() error {
		supplied := pki.CA{Name: "supplied", Leaves: []pki.Leaf{{CommonName: "db"}}, Supplied: returning(other.Data)}
		ca, err := r.keep("ca", pki.CA{CommonName: "ca", Algorithm: pki.RSA2048}.Entry(), supplied.Entry())
		if err != nil {
			return err
		}
		issuer := pki.Issuer{CA: ca, Trust: []policy.Source{ca.Source("supplied.crt")}}
		_, err = r.keep("all", append(pki.KeyPair{Algorithm: pki.P384}.Entries(),
			issuer.Leaf(pki.Leaf{CommonName: "db", Organizations: []string{"shop"}, URIs: []string{"urn:db"}, Algorithm: pki.RSA2048}),
			pki.Issuer{CA: ca, CAName: "supplied"}.Leaf(pki.Leaf{Name: "client", CommonName: "db"}),
			issuer.Bundle("ca.crt"),
			policy.Once("password", policy.Password(32)), passwd.Bcrypt("bcrypt", "password"), passwd.SCRAM("scram", "password"),
			keystore.Keystore("keystore.p12", "tls", "password"), keystore.Truststore("truststore.p12", "ca.crt", "password"),
		)...)
		return err
	}
	if used := cryptographyIn(func() { must(t, reconcile()) }); len(used) != 6 {
		t.Fatalf("the first reconcile is seen to use only %v", used)
	}
	r.settle(t, reconcile, "ca", "all")
	r.reset()
	used := cryptographyIn(func() { must(t, reconcile()) })
	if requests := r.reads.Load() + r.writes.Load(); len(used) > 0 || requests > 0 {
		t.Errorf("an idle reconcile makes %d requests, and uses %v", requests, used)
	}
}

func returning(data policy.Data) func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
	return func(context.Context, policy.Data, policy.Data) (policy.Data, error) { return data, nil }
}
