package passwd

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/secretkit/secretkit/internal/fault"
)

// A scheme is a way to hash passwords. Its name and its dummy are part of the stored format.
type scheme struct {
	name, dummy string
	// form matches a hash whose work is bounded. Its first group is that work.
	form        *regexp.Regexp
	defaultWork int
	// check returns why the scheme would not take exactly this password.
	check   func(password []byte) error
	hash    func(password []byte, work int) ([]byte, error)
	matches func(hash, password []byte) bool
}

// matchesJoined takes a hash that has a scheme's form, a NUL and a password.
func matchesJoined(joined string) bool {
	hash, password, _ := strings.Cut(joined, "\x00")
	if hash[0] == '$' {
		return bcryptScheme.matches([]byte(hash), []byte(password))
	}
	return scramScheme.matches([]byte(hash), []byte(password))
}

// A Hasher provides the hashes of a [File]. If it refuses a password, the entry fails, whatever the
// function that writes the file returns. Printing a Hasher shows nothing of it.
//
// To test such a function alone, pass it a zero Hasher. That makes a new hash on each call, and
// for a password that it refuses, one that no password fits.
type Hasher struct {
	// BcryptCost is the least cost of a new bcrypt hash, from 10 to 16. Zero means 10.
	BcryptCost int

	stored  []byte
	dummies bool // in place of new hashes
	matches func(joined string) bool
	stopped func() error

	found     map[*scheme][][]int // the positions of the hashes in stored, and of their work
	used      map[int]bool        // by the start of the hash
	next      int                 // the start of the hash that was used last, plus one
	asked     []byte
	lacksHash bool
	err       error
}

// Format implements [fmt.Formatter].
func (Hasher) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, "Hasher") }

// Bcrypt returns a hash as the entry [Bcrypt] stores it. It looks for a stored one beside the
// user's name, which may be empty, and after the last one that it has found.
func (h *Hasher) Bcrypt(user string, password []byte) string {
	if cost := h.BcryptCost; cost != 0 && (cost < 10 || cost > 16) {
		h.fail(fault.Invalid.Errorf("the BcryptCost is %d, and has to be from 10 to 16", cost))
	}
	return h.hash(bcryptScheme, user, password)
}

// SCRAM is like [Hasher.Bcrypt] for the verifier that the entry [SCRAM] stores.
func (h *Hasher) SCRAM(user string, password []byte) string {
	return h.hash(scramScheme, user, password)
}

func (h *Hasher) hash(s *scheme, user string, password []byte) string {
	if h.stopped != nil {
		h.fail(h.stopped())
	}
	if h.check(s, user, password); h.err != nil {
		return s.dummy
	}
	h.asked = append(binary.AppendUvarint(append(h.asked, s.name...), uint64(len(password))), password...)
	work := s.defaultWork
	if s == bcryptScheme {
		work = max(work, h.BcryptCost)
	}
	for _, at := range h.candidates(s, user) {
		hash := string(h.stored[at[0]:at[1]])
		if h.matches(hash + "\x00" + string(password)) {
			h.used[at[0]], h.next = true, at[0]+1
			return hash
		}
		stored, _ := strconv.Atoi(string(h.stored[at[2]:at[3]]))
		work = max(work, stored) // A new password gets no weaker hash than the old one had.
	}
	if h.dummies {
		h.lacksHash = true
		return s.dummy
	}
	hash, err := s.hash(password, work)
	h.fail(err)
	return string(hash)
}

// candidates returns the unused hashes that follow the user's name, then those that precede it, and
// then the next in the file, which may spell the name in another way. Trying every hash would
// take minutes for a hundred users.
func (h *Hasher) candidates(s *scheme, user string) [][]int {
	if len(h.stored) == 0 {
		return nil
	}
	if h.found == nil {
		h.found, h.used = map[*scheme][][]int{}, map[int]bool{}
	}
	if _, searched := h.found[s]; !searched {
		h.found[s] = s.form.FindAllSubmatchIndex(h.stored, -1)
	}
	found := h.found[s]
	from := func(offset int) int {
		i, _ := slices.BinarySearchFunc(found, offset, func(at []int, offset int) int { return at[0] - offset })
		return i
	}
	var following, preceding [][]int
	if user != "" {
		name := regexp.MustCompile(`(?:^|[^-\w])(` + regexp.QuoteMeta(strings.ToValidUTF8(user, "")) + `)(?:[^-\w]|$)`)
		for _, mention := range name.FindAllSubmatchIndex(h.stored, -1) {
			i := from(mention[2])
			following = append(following, found[i:min(i+1, len(found))]...)
			preceding = append(preceding, found[max(i-1, 0):i]...)
		}
	}
	inOrder := found[from(h.next):]
	if len(following)+len(preceding) > 0 {
		inOrder = inOrder[:min(len(inOrder), 1)]
	}
	var unused [][]int
	for _, at := range slices.Concat(following, preceding, inOrder) {
		if len(unused) < maxCandidates && !h.used[at[0]] && !slices.ContainsFunc(unused, func(other []int) bool { return other[0] == at[0] }) {
			unused = append(unused, at)
		}
	}
	return unused
}

// maxCandidates bounds the time that an edited file can take.
const maxCandidates = 8

// check fails the entry if the scheme refuses the password of a user or key.
func (h *Hasher) check(s *scheme, name string, password []byte) {
	var err error
	switch {
	case len(password) == 0:
		err = errors.New("is empty")
	case bytes.IndexByte(password, 0) >= 0:
		err = errors.New("has a NUL byte, at which servers and clients cut it short")
	default:
		err = s.check(password)
	}
	if err != nil {
		h.fail(fault.Invalid.Errorf("the password for %.260q %w", name, err))
	}
}

func (h *Hasher) fail(err error) {
	if h.err == nil {
		h.err = err
	}
}
