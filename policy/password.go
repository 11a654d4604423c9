package policy

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/secretkit/secretkit/internal/fault"
)

// Character classes for [PasswordOptions].
const (
	Lower  = "abcdefghijklmnopqrstuvwxyz"
	Upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	Digits = "0123456789"
	// Symbols are the symbols that need no escaping in a URI.
	Symbols = "-._~"
)

const (
	maxClasses = 8
	// minChance limits the expected number of attempts for one password.
	minChance = 1e-4
)

// PasswordOptions restricts the passwords that [PasswordWith] generates.
type PasswordOptions struct {
	// Alphabet is the set of characters to choose from. It defaults to letters and digits.
	// A repeated character counts once.
	Alphabet string
	// Require lists up to 8 character classes. The password contains at least one character
	// from each. Their characters are added to the alphabet.
	Require []string
}

// Password returns a generator of length letters and digits, chosen uniformly with
// crypto/rand.
func Password(length int) Generator { return PasswordWith(length, PasswordOptions{}) }

// PasswordWith returns a generator of length characters, chosen with crypto/rand. Every
// password that satisfies opts is equally likely. The generator returns an error if fewer
// than 1 in 10,000 random passwords would satisfy opts.
func PasswordWith(length int, opts PasswordOptions) Generator {
	return func(ctx context.Context, _ Data) ([]byte, error) {
		alphabet, err := opts.alphabet(length)
		if err != nil {
			return nil, err
		}
		// Retry until every class is present. Inserting a missing character would bias the
		// result.
		for size := big.NewInt(int64(len(alphabet))); ctx.Err() == nil; {
			password := make([]byte, 0, length)
			for range length {
				i, err := rand.Int(rand.Reader, size)
				if err != nil {
					return nil, err
				}
				password = utf8.AppendRune(password, alphabet[i.Int64()])
			}
			lacks := func(class string) bool { return !strings.ContainsAny(string(password), class) }
			if !slices.ContainsFunc(opts.Require, lacks) {
				return password, nil
			}
		}
		return nil, ctx.Err()
	}
}

// alphabet returns the distinct characters, or an error if the options are invalid or too
// strict.
func (o PasswordOptions) alphabet(length int) ([]rune, error) {
	if err := checkLength(length); err != nil {
		return nil, err
	}
	base := cmp.Or(o.Alphabet, Lower+Upper+Digits)
	alphabet := distinct(base + strings.Join(o.Require, ""))
	switch {
	case slices.ContainsFunc(append([]string{base}, o.Require...), func(s string) bool { return !utf8.ValidString(s) }):
		return nil, fault.Invalid.Errorf("the password's alphabet is not valid UTF-8")
	case len(alphabet) < 2:
		return nil, fault.Invalid.Errorf("the password's alphabet needs at least 2 different characters")
	case len(o.Require) > maxClasses || slices.Contains(o.Require, ""):
		return nil, fault.Invalid.Errorf("a password takes at most %d required classes, and no empty one", maxClasses)
	case o.chance(length, len(alphabet)) < minChance:
		return nil, fault.Invalid.Errorf("%d characters rarely or never hold all %d required classes; make the password longer", length, len(o.Require))
	}
	return alphabet, nil
}

// chance returns the probability that a random password contains every class. It uses
// inclusion-exclusion over the sets of missing classes.
func (o PasswordOptions) chance(length, size int) float64 {
	sum := 0.0
	for set := range uint(1) << len(o.Require) {
		var missing strings.Builder
		for i, class := range o.Require {
			if set>>i&1 == 1 {
				missing.WriteString(class)
			}
		}
		p := math.Pow(1-float64(len(distinct(missing.String())))/float64(size), float64(length))
		if bits.OnesCount(set)%2 == 1 {
			p = -p
		}
		sum += p
	}
	return sum
}

func distinct(s string) []rune {
	runes := []rune(s)
	slices.Sort(runes)
	return slices.Compact(runes)
}
