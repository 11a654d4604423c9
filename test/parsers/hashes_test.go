//go:build unix

package parsers_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/xdg-go/stringprep"

	"github.com/secretkit/secretkit/internal/pgtest"
	"github.com/secretkit/secretkit/passwd"
	"github.com/secretkit/secretkit/policy"
)

// hashOf returns the hash that the entry stores, when it finds the given one.
func hashOf(t *testing.T, entry policy.Entry, password, found string) string {
	stored := policy.Data{"password": []byte(password)}
	if found != "" {
		stored["hash"] = []byte(found)
	}
	d, err := policy.Decide(t.Context(), policy.Stored{Data: stored}, []policy.Entry{policy.Once("password", policy.Password(32)), entry})
	must(t, err)
	return string(d.Data["hash"])
}

func TestPostgreSQLAgreesOnBothHashes(t *testing.T) {
	t.Parallel()
	p := pgtest.Start(t, func(name string) string { return program(t, name) })
	ask := func(sql string) string { return strings.TrimSpace(string(stdout(t, p.Admin(t.Context(), sql)))) }
	ask("create extension pgcrypto")
	scram, bcrypt := passwd.SCRAM("hash", "password"), passwd.Bcrypt("hash", "password")

	for i, password := range []string{
		"pencil", ` 'a' "b" \ $: `, "tab\tand\nline", "pässwörd 密", "🔑", "\u05d0 mixed directions", strings.Repeat("ä", 36),
	} {
		user := fmt.Sprint("user", i)
		ask(fmt.Sprintf("create role %s login password '%s'", user, hashOf(t, scram, password, "")))
		for given, accepted := range map[string]bool{password: true, password + "x": false} {
			login := p.Client(t.Context(), "select 1", "-h", p.Hosts[0], "-p", fmt.Sprint(p.Port), "-U", user, "-d", "postgres")
			login.Env = append(login.Env, "PGPASSWORD="+given)
			if out, err := login.CombinedOutput(); (err == nil) != accepted {
				t.Errorf("logging in with %q to the verifier of %q: %v\n%s", given, password, err, out)
			}
		}
		own := ask("set password_encryption = 'scram-sha-256'; select format('alter role " + user + " password %L', " + sqlText(password) + ") \\gexec\n" +
			"select rolpassword from pg_authid where rolname = '" + user + "'")
		if hashOf(t, scram, password, own) != own {
			t.Errorf("the server's own verifier of %q was replaced", password)
		}

		// pgcrypto has Openwall's bcrypt, in C.
		hash := hashOf(t, bcrypt, password, "")
		if got := ask("select crypt(" + sqlText(password) + ", '" + hash + "')"); got != hash {
			t.Errorf("pgcrypto hashes %q to %s, and not to %s", password, got, hash)
		}
		if own := ask("select crypt(" + sqlText(password) + ", gen_salt('bf', 4))"); hashOf(t, bcrypt, password, own) != own {
			t.Errorf("pgcrypto's own hash of %q was replaced", password)
		}
	}
}

// A server hashes a password as it is if SASLprep fails for it.
func TestSCRAMTakesNoCharacterThatSASLprepChanges(t *testing.T) {
	t.Parallel()
	inputs, taken := passwd.SCRAM("hash", "password").When.Inputs, 0
	for r := range rune(0x30000) {
		password := "e" + string(r)
		if _, err := inputs(t.Context(), policy.Data{"password": []byte(password)}); err != nil {
			continue
		}
		if unicode.IsLetter(r) {
			taken++
		}
		if prepared, err := stringprep.SASLprep.Prepare(password); err == nil && prepared != password {
			t.Errorf("%U is taken, and SASLprep changes it", r)
		}
	}
	if taken < 100_000 {
		t.Errorf("only %d letters are taken", taken)
	}
}
