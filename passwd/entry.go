package passwd

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// A scheme is a way to hash passwords.
type scheme struct {
	name string // is part of the stored format
	// check returns why the scheme would not take exactly this password.
	check   func(password []byte) error
	hash    func(password []byte) ([]byte, error)
	matches func(hash, password []byte) bool
}

// An answer is what matches has returned.
type answer struct {
	hash, password []byte
	matches        bool
}

func (s scheme) entry(key, passwordKey string) policy.Entry {
	generate := func(_ context.Context, settled policy.Data) ([]byte, error) {
		password, err := s.read(settled, passwordKey)
		if err != nil {
			return nil, err
		}
		return s.hash(password)
	}
	inputs := func(_ context.Context, settled policy.Data) ([]byte, error) {
		password, err := s.read(settled, passwordKey)
		return append([]byte(s.name+":"), password...), err
	}
	// One Ensure decides on the cached Secret, and again on the live one.
	var last atomic.Pointer[answer]
	verify := func(_ context.Context, current, settled policy.Data) (bool, error) {
		hash, password := current[key], settled[passwordKey]
		known := last.Load()
		if known == nil || !bytes.Equal(known.hash, hash) || !bytes.Equal(known.password, password) {
			known = &answer{hash, bytes.Clone(password), s.matches(hash, password)}
			last.Store(known)
		}
		return known.matches, nil
	}
	entry := policy.Rotating(key, generate, policy.Triggers{Inputs: inputs, Verify: verify})
	entry.Derived = true
	return entry
}

// read returns the password. It also checks a proposed one, which could otherwise reach the
// servers and never be published.
func (s scheme) read(settled policy.Data, key string) ([]byte, error) {
	password, err := settled.Get(key)
	if err != nil {
		return nil, err
	}
	for _, key := range []string{key, key + staging.Next} {
		if value, ok := settled[key]; ok {
			if err := s.refuses(value); err != nil {
				return nil, fault.Invalid.Errorf("the password in %q %w", key, err)
			}
		}
	}
	return password, nil
}

func (s scheme) refuses(password []byte) error {
	switch {
	case len(password) == 0:
		return errors.New("is empty")
	case bytes.IndexByte(password, 0) >= 0:
		return errors.New("has a NUL byte, at which servers and clients cut it short")
	}
	return s.check(password)
}
