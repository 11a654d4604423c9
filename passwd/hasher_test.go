package passwd_test

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/passwd"
	"github.com/secretkit/secretkit/policy"
)

type scheme func(key, passwordKey string) policy.Entry

// The verifier of RFC 7677's example, whose password is "pencil".
const pencil = "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU="

func decide(stored *policy.Stored, password string, s scheme) error {
	d, err := policy.Decide(context.Background(), *stored, []policy.Entry{policy.Always("password", policy.Text(password)), s("hash", "password")})
	if d.Data != nil {
		stored.Data, stored.State = d.Data, d.State
	}
	return err
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// isKept reports whether the entry keeps a hash that it finds.
func isKept(t rapid.TB, s scheme, password, hash string) bool {
	t.Helper()
	stored := policy.Stored{Data: policy.Data{"password": []byte(password), "hash": []byte(hash)}}
	must(t, decide(&stored, password, s))
	return string(stored.Data["hash"]) == hash
}

func cheapBcrypt(t rapid.TB, password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	return string(hash)
}

func TestAdoptedHashIsKeptOnlyIfItIsRight(t *testing.T) {
	right := cheapBcrypt(t, "pencil")
	for name, tc := range map[string]struct {
		scheme scheme
		hash   string
		kept   bool
	}{
		"bcrypt of another cost":        {passwd.Bcrypt, right, true},
		"bcrypt from htpasswd":          {passwd.Bcrypt, "$2y" + right[3:], true},
		"bcrypt from Python":            {passwd.Bcrypt, "$2b" + right[3:], true},
		"bcrypt of an earlier password": {passwd.Bcrypt, cheapBcrypt(t, "pen"), false},
		"bcrypt with text after it":     {passwd.Bcrypt, right + "\n", false},
		"bcrypt that is cut short":      {passwd.Bcrypt, right[:59], false},
		"bcrypt that would take days":   {passwd.Bcrypt, "$2a$31" + right[6:], false},
		"SCRAM for bcrypt":              {passwd.Bcrypt, pencil, false},
		"SCRAM":                         {passwd.SCRAM, pencil, true},
		"SCRAM with another server key": {passwd.SCRAM, strings.Replace(pencil, ":wfPL", ":wfPM", 1), false},
		"SCRAM with another stored key": {passwd.SCRAM, strings.Replace(pencil, "$WG5d", "$WG5e", 1), false},
		"SCRAM with a damaged salt":     {passwd.SCRAM, strings.Replace(pencil, "==$", "==!$", 1), false},
		"SCRAM that would take hours":   {passwd.SCRAM, strings.Replace(pencil, "4096", "99999999999", 1), false},
		"SCRAM with no iterations":      {passwd.SCRAM, strings.Replace(pencil, "4096", "0", 1), false},
		"the password for SCRAM":        {passwd.SCRAM, "pencil", false},
		"nothing":                       {passwd.SCRAM, "", false},
	} {
		if kept := isKept(t, tc.scheme, "pencil", tc.hash); kept != tc.kept {
			t.Errorf("%s: kept = %t", name, kept)
		}
	}
}

// The recipe that the docs used to give recorded an adopted hash without looking at it.
func TestHashThatInputsTookForRightIsVerified(t *testing.T) {
	recipe := func(key, passwordKey string) policy.Entry {
		return policy.Rotating(key, policy.Hex(8), policy.Triggers{Inputs: policy.ValuesOf(passwordKey)})
	}
	for password, kept := range map[string]bool{"pencil": true, "crayon": false} {
		stored := policy.Stored{Data: policy.Data{"password": []byte(password), "hash": []byte(pencil)}}
		must(t, decide(&stored, password, recipe))
		must(t, decide(&stored, password, passwd.SCRAM))
		if (string(stored.Data["hash"]) == pencil) != kept {
			t.Errorf("with the password %s, kept = %t", password, !kept)
		}
	}
}

func TestSwitchOfSchemeReplacesTheHash(t *testing.T) {
	var stored policy.Stored
	must(t, decide(&stored, "pencil", passwd.SCRAM))
	must(t, decide(&stored, "pencil", passwd.Bcrypt))
	must(t, bcrypt.CompareHashAndPassword(stored.Data["hash"], []byte("pencil")))
}

func TestPasswordThatTheSchemeWouldAlterIsRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		scheme          scheme
		password, cause string
	}{
		"empty":               {passwd.Bcrypt, "", "is empty"},
		"73 bytes":            {passwd.Bcrypt, "hunter2" + strings.Repeat("ä", 33), "72 bytes"},
		"NUL in bcrypt":       {passwd.Bcrypt, "hunter2\x00b", "NUL"},
		"NUL in SCRAM":        {passwd.SCRAM, "hunter2\x00b", "NUL"},
		"a no-break space":    {passwd.SCRAM, "hunter2\u00a0b", "SASLprep"},
		"a soft hyphen":       {passwd.SCRAM, "hunter2\u00adb", "SASLprep"},
		"a byte-order mark":   {passwd.SCRAM, "\ufeffhunter2", "SASLprep"},
		"a ligature":          {passwd.SCRAM, "hunter2\ufb01", "SASLprep"},
		"an accent, separate": {passwd.SCRAM, "hunter2e\u0301", "SASLprep"},
	} {
		t.Run(name, func(t *testing.T) {
			refused := func(err error) {
				t.Helper()
				if err == nil || !strings.Contains(err.Error(), tc.cause) || strings.Contains(err.Error(), "hunter2") {
					t.Fatalf("got the error %v, want one with %q", err, tc.cause)
				}
			}
			var stored policy.Stored
			if refused(decide(&stored, tc.password, tc.scheme)); stored.Data != nil {
				t.Fatal("something was stored")
			}

			before := policy.Data{"password": []byte("pencil"), "hash": []byte(pencil)}
			for _, staged := range []bool{false, true} {
				password := policy.Always("password", policy.Text(tc.password))
				password.Staged = staged
				d, err := policy.Decide(t.Context(), policy.Stored{Data: before}, []policy.Entry{password, tc.scheme("hash", "password")})
				if refused(err); d.Changed() {
					t.Fatalf("staged = %t: it stores %v", staged, d)
				}
			}
		})
	}
}

func TestLongestBcryptPasswordCountsToItsLastByte(t *testing.T) {
	start := strings.Repeat("x", 71)
	hash := cheapBcrypt(t, start+"a")
	if !isKept(t, passwd.Bcrypt, start+"a", hash) || isKept(t, passwd.Bcrypt, start+"b", hash) {
		t.Fatal("the last byte does not count")
	}
}

func TestHashChangesExactlyWhenItNoLongerFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stored policy.Stored
		hashedFor := map[string]string{pencil: "pencil"}
		for range rapid.IntRange(1, 3).Draw(t, "steps") {
			password := rapid.SampledFrom([]string{"pencil", "pässwörd 密", "\xff"}).Draw(t, "password")
			switch event := rapid.SampledFrom([]string{"nothing", "the state is lost", "the hash is edited"}).Draw(t, "event"); {
			case event == "the state is lost":
				stored.State = nil
			case event == "the hash is edited" && stored.Data != nil:
				stored.Data["hash"] = []byte(pencil)
			}
			before := stored.Data["hash"]
			must(t, decide(&stored, password, passwd.SCRAM))
			if kept := bytes.Equal(before, stored.Data["hash"]); kept != (hashedFor[string(before)] == password) {
				t.Fatalf("kept = %t", kept)
			}
			hashedFor[string(stored.Data["hash"])] = password
		}
	})
}

func TestEntryThatIsKeptNoticesAnotherPassword(t *testing.T) {
	entry := passwd.SCRAM("hash", "password")
	kept := func(_, _ string) policy.Entry { return entry }
	if !isKept(t, kept, "pencil", pencil) || isKept(t, kept, "crayon", pencil) {
		t.Fatal("it gives one answer for two passwords")
	}
}

func TestZeroHasherMakesRealHashes(t *testing.T) {
	var h passwd.Hasher
	must(t, bcrypt.CompareHashAndPassword([]byte(h.Bcrypt("ann", []byte("pencil"))), []byte("pencil")))
	if bcrypt.CompareHashAndPassword([]byte(h.Bcrypt("bob", nil)), nil) == nil {
		t.Fatal("a refused password has a hash that it fits")
	}
}
