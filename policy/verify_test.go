package policy_test

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/secretkit/secretkit/policy"
)

// verified returns a password and a "hash" that is right if it starts with the password.
func (s *store) verified(password string, asked *int) []policy.Entry {
	hash := policy.Rotating("hash", func(ctx context.Context, settled policy.Data) ([]byte, error) {
		salt, err := s.generate(ctx, settled)
		return []byte(password + "/" + string(salt)), err
	}, policy.Triggers{Inputs: policy.ValuesOf("password"), Verify: func(_ context.Context, current, settled policy.Data) (bool, error) {
		*asked++
		return bytes.HasPrefix(current["hash"], settled["password"]), nil
	}})
	return []policy.Entry{policy.Always("password", policy.Text(password)), hash}
}

func TestVerifyIsAskedOnceAboutEachUnknownValue(t *testing.T) {
	s := newStore("password", "a", "hash", "a/adopted")
	for _, step := range []struct {
		name, password, edit, want string
		asked                      int
	}{
		{"adopted and right", "a", "", "a/adopted", 1},
		{"edited and right", "a", "a/edited", "a/edited", 1},
		{"edited and wrong", "a", "b/edited", "a/made-1", 1},
		{"another password", "b", "", "b/made-2", 1},
		{"both changed to fit", "c", "c/edited", "c/edited", 1},
		{"nothing", "c", "", "c/edited", 0},
	} {
		if step.edit != "" {
			s.Data["hash"] = []byte(step.edit)
		}
		asked := 0
		s.apply(t, s.verified(step.password, &asked)...)
		s.apply(t, s.verified(step.password, &asked)...)
		same(t, step.name, step.want, s.text()["hash"])
		same(t, step.name+": calls of Verify", step.asked, asked)
	}
}

type closedWindow struct{}

func (closedWindow) Opens(now time.Time) time.Time { return now.Add(time.Hour) }

func TestStaleValueIsNeverRecordedAsRight(t *testing.T) {
	asked := 0
	t.Run("under None", func(t *testing.T) {
		s := newStore("password", "a", "hash", "stale")
		entries := s.verified("a", &asked)
		entries[1].Update = policy.None
		s.apply(t, entries...)
		same(t, "the hash under None", "stale", s.text()["hash"])
		same(t, "calls of Verify", 0, asked)
		s.apply(t, s.verified("a", &asked)...)
		same(t, "the hash", "a/made-1", s.text()["hash"])
	})
	t.Run("outside its window", func(t *testing.T) {
		s := newStore("password", "a", "hash", "stale")
		entries := s.verified("a", &asked)
		entries[1].When.Window = closedWindow{}
		s.apply(t, entries...)
		same(t, "the hash", "a/made-1", s.text()["hash"])
	})
	t.Run("after Verify has failed", func(t *testing.T) {
		s := newStore("password", "a", "hash", "stale")
		entries, failure := s.verified("a", &asked), errors.New("failed")
		entries[1].When.Verify = func(context.Context, policy.Data, policy.Data) (bool, error) { return true, failure }
		d, err := policy.Decide(t.Context(), s.Stored, entries)
		same(t, "the error", true, errors.Is(err, failure))
		s.State = d.State
		s.apply(t, s.verified("a", &asked)...)
		same(t, "the hash", "a/made-1", s.text()["hash"])
	})
}

func TestVerifyNeedsInputs(t *testing.T) {
	entries := newStore().verified("a", new(int))
	entries[1].When.Inputs = nil
	if _, err := policy.Decide(t.Context(), policy.Stored{}, entries); err == nil || !strings.Contains(err.Error(), "no When.Inputs") {
		t.Fatalf("got the error %v", err)
	}
}

func TestValueWaitsForAMissingKeyThatItMayHaveRead(t *testing.T) {
	s := newStore()
	careless := func(keys ...string) policy.Entry {
		return policy.Always("uri", func(_ context.Context, settled policy.Data) (uri []byte, _ error) {
			for _, key := range keys {
				uri = append(append(uri, settled[key]...), '/')
			}
			return uri, nil
		})
	}
	s.apply(t, policy.Always("host", policy.Text("a")), careless("host"))
	missing := policy.Once("password", func(context.Context, policy.Data) ([]byte, error) { return nil, errors.New("failed") })
	d, _ := policy.Decide(t.Context(), s.Stored, []policy.Entry{policy.Always("host", policy.Text("b")), missing, careless("host", "password")})
	same(t, "the URI", "a/", string(d.Data["uri"]))
}
