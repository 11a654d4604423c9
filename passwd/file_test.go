package passwd_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/passwd"
	"github.com/secretkit/secretkit/policy"
)

func decideFile(stored *policy.Stored, write func(h *passwd.Hasher) string) error {
	d, err := policy.Decide(context.Background(), *stored, []policy.Entry{
		passwd.File("users", func(h *passwd.Hasher, _ policy.Data) ([]byte, error) { return []byte(write(h)), nil }),
	})
	if d.Data != nil {
		stored.Data, stored.State = d.Data, d.State
	}
	return err
}

func TestUsersKeepTheirHashesForAsLongAsTheirPasswords(t *testing.T) {
	verifier := regexp.MustCompile(`SCRAM[^"\n]+`)
	rapid.Check(t, func(t *rapid.T) {
		var stored policy.Stored
		line := rapid.SampledFrom([]string{"%s:%s\n", `{"hash": "%[2]s", "name": "%[1]s"},`, "%s:\n  hash: %s\n  roles: [admin]\n", "HASH_%+q=%s\n", "HASH_%s=%s\n"}).Draw(t, "format")
		passwords, hashes := map[string]string{}, map[string]string{}
		for range 3 {
			next := rapid.MapOfN(rapid.SampledFrom([]string{"admin", "db", "db-1", "jörg"}), rapid.SampledFrom([]string{"one", "one", "two"}), 1, 3).Draw(t, "users")
			for user := range next { // Of users with one password, either may get the stored hash.
				next[user] += user
			}
			users, header := slices.Sorted(maps.Keys(next)), rapid.SampledFrom([]string{"", "# users\n"}).Draw(t, "header")
			if rapid.Bool().Draw(t, "the state is lost") {
				stored.State = nil
			}
			must(t, decideFile(&stored, func(h *passwd.Hasher) string {
				file := header
				for _, user := range users {
					file += fmt.Sprintf(line, user, h.SCRAM(user, []byte(next[user])))
				}
				return file
			}))
			found, kept := verifier.FindAllString(string(stored.Data["users"]), -1), hashes
			hashes = map[string]string{}
			for i, user := range users {
				hashes[user] = found[i]
				if !isKept(t, passwd.SCRAM, next[user], found[i]) || passwords[user] == next[user] && found[i] != kept[user] {
					t.Fatalf("the hash of %s is wrong, or has changed without its password", user)
				}
			}
			if !strings.HasPrefix(string(stored.Data["users"]), header) {
				t.Fatal("the file is out of date")
			}
			passwords = next
		}
	})
}

func TestUsersWithOnePasswordKeepHashesOfTheirOwn(t *testing.T) {
	var stored policy.Stored
	var users []string
	for _, user := range []string{"ann", "bob", "eve"} {
		before := string(stored.Data["users"])
		users = append(users, user)
		must(t, decideFile(&stored, func(h *passwd.Hasher) (file string) {
			for _, user := range users {
				file += user + ":" + h.SCRAM(user, []byte("pencil")) + "\n"
			}
			return file
		}))
		added, kept := strings.CutPrefix(string(stored.Data["users"]), before+user+":")
		if !kept || strings.Contains(before, added) {
			t.Fatalf("adding %s has changed or shared a hash", user)
		}
	}
}

func TestNewHashIsNoWeakerThanAskedForOrThanTheOldOne(t *testing.T) {
	for name, tc := range map[string]struct {
		stored     string
		cost, want int
	}{
		"by default":        {"", 0, 10},
		"asked for":         {"", 11, 11},
		"a weaker old hash": {cheapBcrypt(t, "old"), 0, 10},
		"beside a weaker":   {cheapBcrypt(t, "x") + " $2y$11" + cheapBcrypt(t, "old")[6:], 0, 11},
		"a stronger one":    {"$2y$11" + cheapBcrypt(t, "old")[6:], 0, 11},
	} {
		stored := policy.Stored{Data: policy.Data{"users": []byte(tc.stored)}}
		must(t, decideFile(&stored, func(h *passwd.Hasher) string {
			h.BcryptCost = tc.cost
			return h.Bcrypt("", []byte("new"))
		}))
		if got, err := bcrypt.Cost(stored.Data["users"]); got != tc.want {
			t.Errorf("%s: the cost is %d, with the error %v", name, got, err)
		}
	}
}

func TestFileWithARefusedPasswordIsNotStored(t *testing.T) {
	for cause, write := range map[string]func(*passwd.Hasher) string{
		`the password for "bob" is empty`: func(h *passwd.Hasher) string { return h.SCRAM("ann", []byte("x")) + h.Bcrypt("bob", nil) },
		"the BcryptCost is 31":            func(h *passwd.Hasher) string { h.BcryptCost = 31; return h.Bcrypt("bob", []byte("x")) },
	} {
		var stored policy.Stored
		if err := decideFile(&stored, write); err == nil || !strings.Contains(err.Error(), cause) || stored.Data != nil {
			t.Errorf("stored %v with the error %v, want one with %q", stored, err, cause)
		}
	}
}

func TestDummyHashIsNeverKept(t *testing.T) {
	var dummy string
	write := func(h *passwd.Hasher) string {
		dummy = h.SCRAM("", []byte("pencil"))
		if printed := fmt.Sprintf("%v %+v %d", h, *h, h); printed != "Hasher Hasher Hasher" {
			t.Fatalf("a Hasher prints as %s", printed)
		}
		return dummy
	}
	must(t, decideFile(&policy.Stored{}, write)) // Its last call is for the fingerprint.
	if isKept(t, passwd.SCRAM, "pencil", dummy) || !strings.Contains(dummy, "AAAAAAAA") {
		t.Fatalf("%s is kept, or is no dummy", dummy)
	}
}

func TestCancelledReconcileStopsHashing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var second string
	_, err := policy.Decide(ctx, policy.Stored{}, []policy.Entry{passwd.File("users", func(h *passwd.Hasher, _ policy.Data) ([]byte, error) {
		first := h.SCRAM("ann", []byte("x"))
		cancel()
		second = h.SCRAM("bob", []byte("x"))
		return []byte(first + second), nil
	})})
	if !errors.Is(err, context.Canceled) || !strings.Contains(second, "AAAAAAAA") {
		t.Fatalf("got the hash %s and the error %v", second, err)
	}
}
