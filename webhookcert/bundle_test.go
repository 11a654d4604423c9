package webhookcert

import (
	"bytes"
	"context"
	"crypto/x509"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/pki"
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	cas   = sync.OnceValue(func() (all bundle) {
		for range 3 * maxRetired {
			data, err := pki.CA{CommonName: "test"}.Entry().Group.Generate(context.Background(), nil, nil)
			if err != nil {
				panic(err)
			}
			all = append(all, parseBundle(data[pki.CACert])...)
		}
		return all
	})
)

func TestBundleKeepsEveryCAThatAValidLeafMayNeed(t *testing.T) {
	const keep = time.Hour
	rapid.Check(t, func(t *rapid.T) {
		text := cas()[:1].encode()
		now, current := epoch, 0
		signedUntil := map[int]time.Time{}
		for range rapid.IntRange(1, maxRetired).Draw(t, "steps") {
			signedUntil[current] = now.Add(keep)
			current = rapid.IntRange(0, maxRetired).Draw(t, "the Secret's CA")
			now = now.Add(time.Duration(rapid.IntRange(0, 70).Draw(t, "minutes")) * time.Minute)
			b := parseBundle(text).merge(view{stored: cas()[current:][:1], now: now, keep: keep})
			text = b.encode()
			for i, until := range signedUntil {
				if (i == current || now.Before(until)) && b.index(cas()[i].der) < 0 {
					t.Fatalf("CA %d has left too early", i)
				}
			}
		}
		last := parseBundle(text).merge(view{stored: cas()[current:][:1], now: now.Add(keep), keep: keep})
		if len(last) != 1 || last[0].der != cas()[current].der {
			t.Fatalf("%d CAs are left in the end, want the current one", len(last))
		}
	})
}

func TestReplicasAgreeOnABoundedBundle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := slices.Clone(cas()[:rapid.IntRange(0, len(cas())).Draw(t, "earlier CAs")])
		one := func(label string) bundle { return cas()[rapid.IntRange(0, len(cas())-1).Draw(t, label):][:1] }
		stored := one("stored")
		var replicas []view
		for range rapid.IntRange(1, 4).Draw(t, "replicas") {
			v := view{serving: one("serving"), now: epoch, keep: time.Duration(rapid.IntRange(1, 3).Draw(t, "keep")) * time.Hour}
			if len(replicas) == 0 || rapid.Bool().Draw(t, "reads the Secret") {
				v.stored = stored
			}
			replicas = append(replicas, v)
		}
		for round, changed := 0, true; changed; round++ {
			if round > len(replicas)+1 {
				t.Fatal("the replicas take turns")
			}
			changed = false
			for _, v := range replicas {
				v.now = v.now.Add(time.Duration(round) * time.Second)
				merged := b.merge(v)
				changed = changed || !slices.Equal(merged, b)
				b = parseBundle(merged.encode())
			}
		}
		if len(b) > maxRetired+1 {
			t.Fatalf("the bundle has %d CAs", len(b))
		}
		for _, v := range replicas {
			if b.index(v.serving[0].der) < 0 || b.index(stored[0].der) < 0 {
				t.Fatal("a CA that is in use is missing")
			}
		}
	})
}

func TestBundleIsReadAsTheAPIServerReadsIt(t *testing.T) {
	one, other := bundle{{der: cas()[0].der, added: epoch}}.encode(), bundle{{der: cas()[1].der, until: epoch}}.encode()
	parts := [][]byte{
		one, other, one[:100], cas()[2:3].encode(), []byte("\n"), []byte("# added yesterday\n"),
		bytes.ReplaceAll(one, []byte("\n"), []byte("\r\n")), bytes.ReplaceAll(one, []byte("CERTIFICATE"), []byte("KEY")),
		bytes.Replace(other, []byte("-----\n"), []byte("-----\nHeader: 1\n\n"), 1), bundle{{der: "damaged"}}.encode(),
	}
	rapid.Check(t, func(t *rapid.T) {
		text := slices.Concat(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 5).Draw(t, "parts")...)
		want, got := x509.NewCertPool(), x509.NewCertPool()
		want.AppendCertsFromPEM(text)
		got.AppendCertsFromPEM(parseBundle(text).encode())
		if !got.Equal(want) {
			t.Fatalf("other certificates are read from:\n%s", text)
		}
	})
}

func TestTrustCountsFromTheLastCABundleToGetTheCA(t *testing.T) {
	at := func(minutes int) time.Time { return epoch.Add(time.Duration(minutes) * time.Minute) }
	added := func(minutes int) bundle { return bundle{{der: cas()[0].der, added: at(minutes)}} }
	for name, c := range map[string]struct {
		passes [][2]bundle // a minute apart, from minute 0
		want   time.Time
	}{
		"in one only":                    {[][2]bundle{{added(0), nil}}, time.Time{}},
		"in the second later":            {[][2]bundle{{added(0), nil}, {added(0), added(1)}, {added(0), added(1)}}, at(1)},
		"reset and injected, unseen":     {[][2]bundle{{added(0), added(0)}, {added(0), added(0)}, {added(0), added(1)}}, at(2)},
		"noted by a clock that is slow":  {[][2]bundle{{added(-4), added(-4)}}, at(0)},
		"noted by a clock that is ahead": {[][2]bundle{{added(60), added(60)}}, at(0)},
		"noted long before a restart":    {[][2]bundle{{added(-60), added(-30)}}, at(-25)},
		"put there by someone else":      {[][2]bundle{{cas()[:1], cas()[:1]}}, at(0)},
	} {
		var seen trust
		for minute, pass := range c.passes {
			seen = seen.observe([]reading{{bundles: map[string]bundle{"a": pass[0], "b": pass[1]}}}, at(minute))
		}
		if since, everywhere := seen.since(cas()[:1]); !since.Equal(c.want) || everywhere == c.want.IsZero() {
			t.Errorf("%s: got %v, %t; want %v", name, since, everywhere, c.want)
		}
	}
}
