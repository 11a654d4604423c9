package passwd

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/secretkit/secretkit/policy"
)

// SCRAM returns an entry for key, which holds a SCRAM-SHA-256 verifier of the earlier key
// passwordKey, as PostgreSQL stores it and PgBouncer reads it. A new one has PostgreSQL's default
// of 4096 iterations, or those of the one that it replaces if they are more. A stored one may have
// any number under ten million.
//
// The entry returns an error for a password that is empty or has a NUL byte. It also refuses one
// that SASLprep may change, such as one with a no-break space, a ligature or a separate accent,
// because drivers disagree on those. Other letters, such as "ä" or "密", are fine.
func SCRAM(key, passwordKey string) policy.Entry {
	return scramScheme.entry(key, passwordKey)
}

var scramScheme = &scheme{
	name:        "scram-sha-256",
	dummy:       "SCRAM-SHA-256$4096:" + strings.Repeat("A", 22) + "==$" + strings.Repeat("A", 43) + "=:" + strings.Repeat("A", 43) + "=",
	form:        scramForm,
	defaultWork: 4096,
	check:       checkSCRAM,
	hash:        hashSCRAM,
	matches:     matchesSCRAM,
}

var (
	scramForm = regexp.MustCompile(`SCRAM-SHA-256\$([1-9]\d{0,6}):([+/=A-Za-z0-9]+)\$[+/A-Za-z0-9]{43}=:[+/A-Za-z0-9]{43}=`)
	// mapped has the characters that SASLprep drops or turns into a space (tables B.1 and C.1.2 of
	// RFC 3454).
	mapped = regexp.MustCompile(`[\x{A0}\x{AD}\x{34F}\x{1680}\x{1806}\x{180B}-\x{180D}\x{2000}-\x{200D}\x{202F}\x{205F}\x{2060}\x{3000}\x{FE00}-\x{FE0F}\x{FEFF}]`)
)

// checkSCRAM admits the passwords that PostgreSQL hashes as they are. It does so if SASLprep
// changes nothing, if SASLprep fails, and if the password is not UTF-8.
func checkSCRAM(password []byte) error {
	isASCII := utf8.RuneCount(password) == len(password)
	if !isASCII && utf8.Valid(password) && (mapped.Match(password) || !norm.NFKC.IsNormal(password)) {
		return errors.New("has a character that SASLprep would change, such as a no-break space, an invisible mark, a ligature or a separate accent; type it without that")
	}
	return nil
}

func hashSCRAM(password []byte, iterations int) ([]byte, error) {
	salt := make([]byte, 16)
	_, _ = rand.Read(salt) // It never returns an error.
	return scramVerifier(password, salt, iterations)
}

func matchesSCRAM(hash, password []byte) bool {
	parts := scramForm.FindSubmatch(hash)
	// The comparison is of the whole text, so it fails if a part does not decode.
	iterations, _ := strconv.Atoi(string(parts[1]))
	salt, _ := base64.StdEncoding.AppendDecode(nil, parts[2])
	want, err := scramVerifier(password, salt, iterations)
	return err == nil && hmac.Equal(hash, want)
}

// scramVerifier computes the keys of RFC 5802, and writes them as RFC 5803 does.
func scramVerifier(password, salt []byte, iterations int) ([]byte, error) {
	salted, err := pbkdf2.Key(sha256.New, string(password), salt, iterations, sha256.Size)
	if err != nil {
		return nil, err
	}
	derive := func(label string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(label))
		return mac.Sum(nil)
	}
	storedKey := sha256.Sum256(derive("Client Key"))
	text := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, "SCRAM-SHA-256$%d:%s$%s:%s", iterations, text(salt), text(storedKey[:]), text(derive("Server Key"))), nil
}
