package passwd

import (
	"errors"
	"regexp"

	"golang.org/x/crypto/bcrypt"

	"github.com/secretkit/secretkit/policy"
)

// Bcrypt returns an entry for key, which holds a bcrypt hash of the earlier key passwordKey. A new
// hash starts with $2a$10$. A stored one may also start with $2b$ or $2y$, and have a cost of up
// to 16.
//
// The entry returns an error for a password that is empty, has a NUL byte or is longer than 72
// bytes, because bcrypt would ignore the rest.
func Bcrypt(key, passwordKey string) policy.Entry {
	return scheme{"bcrypt", checkBcrypt, hashBcrypt, matchesBcrypt}.entry(key, passwordKey)
}

// bcryptForm has the limit on the cost, without which a stored hash could hold a reconcile for
// days. It is needed anyway: package bcrypt ignores text after a hash, and servers do not.
var bcryptForm = regexp.MustCompile(`^\$2[aby]\$(0[4-9]|1[0-6])\$[./A-Za-z0-9]{53}$`)

func checkBcrypt(password []byte) error {
	if len(password) > 72 {
		return errors.New("is longer than the 72 bytes that bcrypt reads; use a shorter one")
	}
	return nil
}

func hashBcrypt(password []byte) ([]byte, error) { return bcrypt.GenerateFromPassword(password, 10) }

func matchesBcrypt(hash, password []byte) bool {
	return bcryptForm.Match(hash) && bcrypt.CompareHashAndPassword(hash, password) == nil
}
