package keystore_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/pki/keystore"
	"github.com/secretkit/secretkit/policy"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newPeer returns a leaf and the bundle of a new CA.
func newPeer(t rapid.TB, caName string) policy.Data {
	ca, err := policy.Decide(context.Background(), policy.Stored{}, []policy.Entry{pki.CA{CommonName: caName}.Entry()})
	must(t, err)
	store, err := pki.Fixed(ca.Data, time.Time{})
	must(t, err)
	issuer := pki.Issuer{CA: store}
	peer, err := policy.Decide(context.Background(), policy.Stored{}, []policy.Entry{issuer.Leaf(pki.Leaf{CommonName: "db"}), issuer.Bundle("ca.crt")})
	must(t, err)
	peer.Data["password"] = []byte("changeit")
	return peer.Data
}

func with(data policy.Data, key string, value []byte) policy.Data {
	data = maps.Clone(data)
	data[key] = value
	return data
}

// decide declares the inputs and both stores, and returns the stores that were written.
func decide(stored *policy.Stored, inputs policy.Data) (written []string, _ error) {
	var entries []policy.Entry
	for _, key := range slices.Sorted(maps.Keys(inputs)) {
		entries = append(entries, policy.Always(key, policy.Literal(inputs[key])))
	}
	d, err := policy.Decide(context.Background(), *stored, append(entries, keystore.Keystore("keystore", "", "password"), keystore.Truststore("truststore", "ca.crt", "password")))
	if d.Data == nil {
		return nil, err
	}
	for _, key := range []string{"keystore", "truststore"} {
		if !bytes.Equal(stored.Data[key], d.Data[key]) {
			written = append(written, key)
		}
	}
	stored.Data, stored.State = d.Data, d.State
	return written, err
}

func parse(t rapid.TB, text []byte) (certs []*x509.Certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		must(t, err)
		certs = append(certs, cert)
	}
	return certs
}

func TestStoresFollowTheirContentAndPasswordAndNothingElse(t *testing.T) {
	peers := []policy.Data{newPeer(t, "one"), newPeer(t, "two")}
	type choice struct {
		leaf, bundle int
		password     string
	}
	rapid.Check(t, func(t *rapid.T) {
		var stored policy.Stored
		was := choice{-1, -1, ""}
		for range rapid.IntRange(2, 3).Draw(t, "steps") {
			is := choice{rapid.IntRange(0, 1).Draw(t, "leaf"), rapid.IntRange(0, 1).Draw(t, "bundle"), rapid.SampledFrom([]string{"changeit", `p@ss "x"`}).Draw(t, "password")}
			inputs := with(with(peers[is.leaf], "ca.crt", peers[is.bundle]["ca.crt"]), "password", []byte(is.password))
			if rapid.Bool().Draw(t, "saved on Windows") {
				for _, key := range []string{"ca.crt", "tls.crt", "tls.key"} {
					inputs[key] = append([]byte("\ufeff"), bytes.ReplaceAll(inputs[key], []byte("\n"), []byte("\r\n"))...)
				}
			}
			if rapid.Bool().Draw(t, "the state is lost") {
				stored.State = nil
			}
			var want []string
			if is.leaf != was.leaf || is.password != was.password {
				want = append(want, "keystore")
			}
			if is.bundle != was.bundle || is.password != was.password {
				want = append(want, "truststore")
			}
			got, err := decide(&stored, inputs)
			if must(t, err); !slices.Equal(got, want) {
				t.Fatalf("wrote %v, want %v", got, want)
			}
			_, leaf, _, err := pkcs12.DecodeChain(stored.Data["keystore"], is.password)
			must(t, err)
			trusted, err := pkcs12.DecodeTrustStore(stored.Data["truststore"], is.password)
			must(t, err)
			if !leaf.Equal(parse(t, peers[is.leaf]["tls.crt"])[0]) || len(trusted) != 1 || !trusted[0].Equal(parse(t, peers[is.bundle]["ca.crt"])[0]) {
				t.Fatal("a store has other certificates")
			}
			was = is
		}
	})
}

func TestAdoptedStoreIsKeptOnlyIfItIsRight(t *testing.T) {
	peer, other, namesake := newPeer(t, "ca"), newPeer(t, "other"), newPeer(t, "ca")
	encoded := func(store []byte, err error) []byte { must(t, err); return store }
	identity := func(e *pkcs12.Encoder, key, cert policy.Data, rest ...*x509.Certificate) []byte {
		pair, err := tls.X509KeyPair(key["tls.crt"], key["tls.key"])
		must(t, err)
		return encoded(e.Encode(pair.PrivateKey, parse(t, cert["tls.crt"])[0], rest, "changeit"))
	}
	trust := func(bundle []byte) []byte {
		return encoded(pkcs12.Legacy.EncodeTrustStore(parse(t, bundle), "changeit"))
	}
	two, twins := slices.Concat(peer["ca.crt"], other["ca.crt"]), slices.Concat(peer["ca.crt"], namesake["ca.crt"])
	slow := encoded(pkcs12.Modern2023.WithIterations(1_000_001).EncodeTrustStore(parse(t, peer["ca.crt"]), "changeit"))

	for name, tc := range map[string]struct {
		key    string
		store  []byte
		inputs policy.Data
		kept   bool
	}{
		"with older ciphers":         {"keystore", identity(pkcs12.Legacy, peer, peer), peer, true},
		"with the root":              {"keystore", identity(pkcs12.Modern, peer, peer, parse(t, peer["ca.crt"])...), peer, true},
		"with another key":           {"keystore", identity(pkcs12.Modern, other, peer), peer, false},
		"with another certificate":   {"keystore", identity(pkcs12.Modern, peer, other), peer, false},
		"without an intermediate":    {"keystore", identity(pkcs12.Modern, peer, peer), with(peer, "tls.crt", slices.Concat(peer["tls.crt"], peer["ca.crt"])), false},
		"under another password":     {"keystore", identity(pkcs12.Modern, peer, peer), with(peer, "password", []byte("changed")), false},
		"cut short":                  {"keystore", identity(pkcs12.Modern, peer, peer)[:100], peer, false},
		"too slow to open":           {"truststore", slow, peer, false},
		"in another order":           {"truststore", trust(two), with(peer, "ca.crt", slices.Concat(other["ca.crt"], two)), true},
		"with a CA that has left":    {"truststore", trust(two), peer, false},
		"without a CA":               {"truststore", trust(peer["ca.crt"]), with(peer, "ca.crt", two), false},
		"with one alias for two CAs": {"truststore", trust(twins), with(peer, "ca.crt", twins), false},
	} {
		stored := policy.Stored{Data: with(tc.inputs, tc.key, tc.store)}
		written, err := decide(&stored, tc.inputs)
		if must(t, err); slices.Contains(written, tc.key) == tc.kept {
			t.Errorf("%s: kept = %t", name, !tc.kept)
		}
	}
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	peer := newPeer(t, "ca")
	noKey := maps.Clone(peer)
	delete(noKey, "tls.key")
	for cause, inputs := range map[string]policy.Data{
		`"password" is empty or`:       with(peer, "password", nil),
		"not printable ASCII":          with(peer, "password", []byte("pässword")),
		"tls.key does not match":       with(peer, "tls.key", newPeer(t, "ca")["tls.key"]),
		"ca.crt holds no certificate":  with(peer, "ca.crt", peer["tls.key"]),
		`"tls.key" is not declared be`: noKey,
	} {
		var fresh, stored policy.Stored
		_, err := decide(&stored, peer)
		must(t, err)
		for _, s := range []*policy.Stored{&fresh, &stored} {
			if written, err := decide(s, inputs); err == nil || !strings.Contains(err.Error(), cause) || len(written) > 0 {
				t.Errorf("wrote %v with the error %v, want one with %q", written, err, cause)
			}
		}
	}
}

func TestWhatIsMadeFromALeafIsRenewedWithItWhileAnotherEntryFails(t *testing.T) {
	ctx, start := t.Context(), time.Now()
	ca, err := policy.Decide(ctx, policy.Stored{}, []policy.Entry{pki.CA{CommonName: "ca"}.Entry()})
	must(t, err)
	store, err := pki.Fixed(ca.Data, start)
	must(t, err)
	entries := func(now time.Time, setting string) []policy.Entry {
		return []policy.Entry{
			policy.Always("password", policy.Text("changeit")),
			pki.Issuer{CA: store, Now: now}.Leaf(pki.Leaf{CommonName: "db"}),
			policy.Always("setting", policy.Text(setting)),
			keystore.Keystore("keystore", "", "password"),
			policy.Always("copy", policy.From("tls.crt", func(cert []byte) ([]byte, error) { return cert, nil })),
		}
	}
	broken := func(key string) policy.Entry {
		return policy.Always(key, func(context.Context, policy.Data) ([]byte, error) { return nil, errors.New("broken") })
	}
	first, err := policy.Decide(ctx, policy.Stored{}, append(entries(start, "old"), policy.Always("last", policy.Text("x"))))
	must(t, err)
	later := entries(start.AddDate(0, 0, 70), "new")
	for name, entries := range map[string][]policy.Entry{
		"a later one":        append(slices.Clone(later), broken("last")),
		"an earlier new one": slices.Insert(slices.Clone(later), 0, broken("new")),
	} {
		d, err := policy.Decide(ctx, policy.Stored{Data: first.Data, State: first.State}, entries)
		if err == nil || bytes.Equal(d.Data["tls.crt"], first.Data["tls.crt"]) || string(d.Data["setting"]) != "old" {
			t.Fatalf("%s: got %v with the error %v", name, d, err)
		}
		_, leaf, _, err := pkcs12.DecodeChain(d.Data["keystore"], "changeit")
		if must(t, err); !leaf.Equal(parse(t, d.Data["tls.crt"])[0]) || !bytes.Equal(d.Data["copy"], d.Data["tls.crt"]) {
			t.Errorf("%s: the keystore or the copy has the old leaf", name)
		}
	}
}
