package passwd

import (
	"errors"
	"regexp"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"github.com/secretkit/secretkit/policy"
)

// Bcrypt returns an entry for key, which holds a bcrypt hash of the earlier key passwordKey. A new
// hash starts with $2a$, and has a cost of 10, or that of the hash that it replaces if that is more.
// A stored one may also start with $2b$ or $2y$, and have a cost of up to 16.
//
// The entry returns an error for a password that is empty, has a NUL byte or is longer than 72
// bytes, because bcrypt would ignore the rest.
func Bcrypt(key, passwordKey string) policy.Entry {
	return bcryptScheme.entry(key, passwordKey)
}

var bcryptScheme = &scheme{
	name:  "bcrypt",
	dummy: "$2a$10$" + strings.Repeat(".", 53),
	// Without a limit on the cost, a stored hash could hold a reconcile for days.
	form:        regexp.MustCompile(`\$2[aby]\$(0[4-9]|1[0-6])\$[./A-Za-z0-9]{53}`),
	defaultWork: 10,
	check:       checkBcrypt,
	hash:        bcrypt.GenerateFromPassword,
	matches:     func(hash, password []byte) bool { return bcrypt.CompareHashAndPassword(hash, password) == nil },
}

func checkBcrypt(password []byte) error {
	if len(password) > 72 {
		return errors.New("is longer than the 72 bytes that bcrypt reads; use a shorter one")
	}
	return nil
}
