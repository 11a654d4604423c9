package snapshot_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// copyOf returns what Supplied makes of content.
func copyOf(t *testing.T, content string) string {
	t.Helper()
	source := snapshot.New(newStub(secret("shop", "db", "k", content))).Supplied(referrer("shop", "app"), "db", "k")
	value, err := source(t.Context(), nil)
	must(t, err)
	return string(value)
}

// run returns the output of a real program. A missing one skips the test, or fails it in CI.
func run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("%v; hack/parsers.sh installs it", err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, &stderr)
	}
	return string(out)
}

func readFile(t *testing.T, dir, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return string(content)
}

func writeFile(t *testing.T, dir, name, content string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func asPowerShellWrites(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))) {
		encoded = binary.LittleEndian.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestSuppliedTrimsOnlyOneLineOfText(t *testing.T) {
	for name, c := range map[string]struct{ given, want string }{
		"echo":                          {"hunter2\n", "hunter2"},
		"echo -n":                       {"hunter2", "hunter2"},
		"spaces, a tab and an accent":   {" é\t \n", " é\t "},
		"Notepad":                       {"\ufeffhunter2\r\n", "hunter2"},
		"Windows PowerShell":            {asPowerShellWrites("пароль\n"), "пароль"},
		"two lines from Notepad":        {"\ufeffa\r\nb\r\n", "a\r\nb\r\n"},
		"two lines from PowerShell":     {asPowerShellWrites("a\nb\n"), "a\r\nb\r\n"},
		"big-endian UTF-16, no newline": {"\xfe\xff\x00h\xd8\x3d\xde\x00", "h😀"},
	} {
		if got := copyOf(t, c.given); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSuppliedCopiesFilesExactly(t *testing.T) {
	for name, given := range map[string]string{
		"PEM":                                 "-----BEGIN X-----\nAAAA\n-----END X-----\n",
		"PEM with CRLF":                       "-----BEGIN X-----\r\nAAAA\r\n-----END X-----\r\n",
		"PEM with no final line break":        "-----BEGIN X-----\nAAAA\n-----END X-----",
		"a blank second line":                 "a\n\n",
		"binary that ends in a line feed":     "\x9c\xf1\x80\n",
		"binary that ends in CRLF":            "\x9c\xf1\r\n",
		"binary that is valid UTF-8":          "\x00\x01\x02\n",
		"binary that starts like UTF-8":       "\xef\xbb\xbf\x9c\xf1",
		"binary that starts like UTF-16":      "\xff\xfe\x9c\x51\x80\x73",
		"binary with half of a UTF-16 letter": "\xfe\xff\x00a\xd8\x3d\x00\n",
	} {
		if got := copyOf(t, given); got != given {
			t.Errorf("%s: got %q, want %q", name, got, given)
		}
	}
}

func TestOpenSSHLoadsASuppliedKey(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "app", "-f", "key")
	writeFile(t, dir, "copy", copyOf(t, readFile(t, dir, "key")))
	if got, want := run(t, dir, "ssh-keygen", "-y", "-P", "", "-f", "copy"), readFile(t, dir, "key.pub"); got != want {
		t.Errorf("the copy has the public key %q, want %q", got, want)
	}
}

func TestOpenSSLLoadsASuppliedBinaryKeyThatEndsInALineFeed(t *testing.T) {
	const pkcs8Ed25519 = "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"
	key := pkcs8Ed25519 + strings.Repeat("\x9c", 31) + "\n"
	dir := t.TempDir()
	writeFile(t, dir, "key", key)
	writeFile(t, dir, "copy", copyOf(t, key))
	public := func(file string) string {
		return run(t, dir, "openssl", "pkey", "-inform", "DER", "-in", file, "-pubout")
	}
	if got, want := public("copy"), public("key"); got != want {
		t.Errorf("the copy has the public key %q, want %q", got, want)
	}
}

func TestSuppliedCAIsStoredAlikeHoweverItsFilesEndOrAreEncoded(t *testing.T) {
	now := time.Now()
	decide := func(ca pki.CA) policy.Data {
		ca.Now = now
		decision, err := policy.Decide(t.Context(), policy.Stored{Salt: []byte("salt")}, []policy.Entry{ca.Entry()})
		must(t, err)
		return decision.Data
	}
	own := decide(pki.CA{CommonName: "shop"})
	for name, save := range map[string]func(string) string{
		"as generated":        func(text string) string { return text },
		"no final line break": func(text string) string { return strings.TrimSuffix(text, "\n") },
		"Notepad":             func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		"Windows PowerShell":  asPowerShellWrites,
		"a Latin-1 comment":   func(text string) string { return "friendlyName: caf\xe9\n" + text },
	} {
		live := newStub(secret("shop", "ca", pki.CACert, save(string(own[pki.CACert])), pki.CAKey, save(string(own[pki.CAKey]))))
		got := decide(pki.CA{CommonName: "shop", Supplied: snapshot.New(live).SuppliedKeys(referrer("shop", "app"), "ca")})
		if !bytes.Equal(got[pki.CACert], own[pki.CACert]) || !bytes.Equal(got[pki.CAKey], own[pki.CAKey]) {
			t.Errorf("%s: the stored CA differs", name)
		}
	}
}
