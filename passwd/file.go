package passwd

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/secretkit/secretkit/internal/memo"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// File returns an entry for key, which holds what write returns: a file with hashes in it, such as
// htpasswd or a list of users in YAML. write gets each hash from h, and may read earlier keys from
// settled. Apart from the hashes, it must return the same bytes on every call.
//
// A hash in the stored file stays for as long as it fits its password, also when the rest of the
// file changes or is adopted. Each is verified again when any part of the file changes.
//
// write is called in every reconcile, mostly with a Hasher that returns dummies. It must have no
// other effect.
//
// If a password is stored elsewhere, keep this Secret as private as that one. Its annotations let a
// reader of the file test guesses faster than the hashes alone would.
func File(key string, write func(h *Hasher, settled policy.Data) ([]byte, error)) policy.Entry {
	// One Ensure decides on the cached Secret, then on the live one, and then generates.
	matches := memo.Func(1<<20, matchesJoined)
	run := func(ctx context.Context, h *Hasher, settled policy.Data) ([]byte, error) {
		h.matches, h.stopped = matches, ctx.Err
		file, err := write(h, settled)
		return file, cmp.Or(err, h.err)
	}
	inputs := func(ctx context.Context, settled policy.Data) ([]byte, error) {
		// A refused password could otherwise reach the servers, and never be published.
		if next := asPublished(settled); next != nil {
			if _, err := run(ctx, &Hasher{dummies: true}, next); err != nil {
				return nil, fmt.Errorf("with the proposed values: %w", err)
			}
		}
		h := &Hasher{dummies: true}
		file, err := run(ctx, h, settled)
		return append(h.asked, file...), err
	}
	verify := func(ctx context.Context, current, settled policy.Data) (bool, error) {
		h := &Hasher{stored: current[key], dummies: true}
		file, err := run(ctx, h, settled)
		return !h.lacksHash && bytes.Equal(file, current[key]), err
	}
	generate := func(ctx context.Context, current, settled policy.Data) (policy.Data, error) {
		file, err := run(ctx, &Hasher{stored: current[key]}, settled)
		return policy.Data{key: file}, err
	}
	return policy.Entry{
		Update: policy.Replace, Derived: true,
		Group: policy.Group{Keys: []string{key}, Generate: generate},
		When:  policy.Triggers{Inputs: inputs, Verify: verify},
	}
}

// asPublished returns settled with each proposed value in the place of the current one, or nil if
// there is none.
func asPublished(settled policy.Data) (next policy.Data) {
	for key, value := range settled {
		if base, proposed := strings.CutSuffix(key, staging.Next); proposed {
			if next == nil {
				next = maps.Clone(settled)
			}
			next[base] = value
		}
	}
	return next
}

// entry is for a file that is one hash.
func (s *scheme) entry(key, passwordKey string) policy.Entry {
	return File(key, func(h *Hasher, settled policy.Data) ([]byte, error) {
		password, err := settled.Get(passwordKey)
		if err != nil {
			return nil, err
		}
		h.check(s, passwordKey, password)
		return []byte(h.hash(s, "", password)), nil
	})
}
