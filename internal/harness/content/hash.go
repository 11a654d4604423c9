package content

import (
	"bytes"
	"crypto/hmac"
	"crypto/md5"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

var (
	// hashLike matches a hash and its salt, which contain no white space or quotes.
	hashLike   = regexp.MustCompile(`[-\w$+/=.:,{}#]{24,400}`)
	bcryptHash = regexp.MustCompile(`\$2[abxy]?\$\d\d\$[./\w]{53}`)
	otherCrypt = regexp.MustCompile(`\$(argon2\w+|apr1|scrypt|[1567y])\$`)
	encoded    = regexp.MustCompile(`[\w+/-]+`)
	digests    = []func() hash.Hash{sha256.New, sha512.New, sha1.New, md5.New}
)

// maxRounds is the largest number that is treated as a PBKDF2 iteration count.
const maxRounds = 1_000_000

// Hashes returns the parts of text that could be a password's hash.
func Hashes(text string) []string {
	if strings.Contains(text, "-----BEGIN ") {
		return nil
	}
	return hashLike.FindAllString(text, -1)
}

// Opaque reports whether text is a hash in a scheme that MadeFrom does not know.
func Opaque(text string) bool { return otherCrypt.MatchString(text) }

// IsBcrypt reports whether text contains a bcrypt hash, which MadeFrom can always
// verify.
func IsBcrypt(text string) bool { return bcryptHash.MatchString(text) }

// MadeFrom reports whether text holds a salted hash of password. It knows bcrypt,
// SCRAM, PBKDF2, and a digest or an HMAC of the password and a salt. The salt may
// be anywhere in the text, or be one of salts.
func MadeFrom(text, password string, salts ...string) bool {
	if found := bcryptHash.FindString(text); found != "" {
		return bcrypt.CompareHashAndPassword([]byte(found), []byte(password)) == nil
	}
	parts, rounds := decodedParts(text)
	candidates := slices.Clone(parts)
	for _, salt := range salts {
		candidates = append(candidates, decodings(salt)...)
	}
	stretched := strings.Contains(strings.ToLower(text), "pbkdf2") || strings.Contains(text, "SCRAM")
	for _, digest := range digests {
		size := digest().Size()
		for _, part := range parts {
			matches := func(sum, salt []byte) bool {
				return slices.ContainsFunc(salted(digest, []byte(password), salt), func(got []byte) bool { return bytes.Equal(got, sum) })
			}
			switch n := len(part); {
			case n > size && (matches(part[:size], part[size:]) || matches(part[n-size:], part[:n-size])):
				return true
			case n == size && slices.ContainsFunc(candidates, func(salt []byte) bool {
				return matches(part, salt) || stretched && len(salt) >= 8 && len(salt) != size && isPBKDF2(digest, password, salt, rounds, part)
			}):
				return true
			}
		}
	}
	return false
}

// Digests returns what identifies an unsalted digest of password: the start of each in hex, and
// the start of each in base64.
func Digests(password string) (all []string) {
	for _, digest := range digests {
		raw := sum(digest(), []byte(password))
		all = append(all, hex.EncodeToString(raw[:4]), strings.ToUpper(hex.EncodeToString(raw[:4])), base64.StdEncoding.EncodeToString(raw[:9]), base64.URLEncoding.EncodeToString(raw[:9]))
	}
	return all
}

// decodedParts returns every decoding of each word in text, and the last number in
// text that is at most maxRounds.
func decodedParts(text string) (parts [][]byte, rounds int) {
	for _, word := range encoded.FindAllString(text, -1) {
		if n, err := strconv.Atoi(word); err == nil && n <= maxRounds {
			rounds = n
		}
		parts = append(parts, decodings(word)...)
	}
	return parts, rounds
}

func decodings(word string) [][]byte {
	all := [][]byte{[]byte(word)}
	for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.RawStdEncoding.DecodeString, base64.RawURLEncoding.DecodeString} {
		if raw, err := decode(strings.TrimRight(word, "=")); err == nil && !bytes.Equal(raw, all[len(all)-1]) {
			all = append(all, raw)
		}
	}
	return all
}

func salted(digest func() hash.Hash, password, salt []byte) [][]byte {
	return [][]byte{
		sum(digest(), salt, password), sum(digest(), password, salt), sum(digest(), salt, []byte(":"), password),
		sum(hmac.New(digest, salt), password),
	}
}

// isPBKDF2 reports whether want is the PBKDF2 key of password, or the SCRAM server
// key derived from it.
func isPBKDF2(digest func() hash.Hash, password string, salt []byte, rounds int, want []byte) bool {
	key, err := pbkdf2.Key(digest, password, salt, rounds, len(want))
	return err == nil && (bytes.Equal(key, want) || bytes.Equal(sum(hmac.New(digest, key), []byte("Server Key")), want))
}

func sum(h hash.Hash, parts ...[]byte) []byte {
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}
