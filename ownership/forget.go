package ownership

import (
	"context"
	"strings"

	"github.com/secretkit/secretkit/internal/issued"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
)

// absentSecrets returns the keys of the owner's annotations for Secrets that this Prune is
// responsible for, and that are neither wanted nor listed.
func (p *pruneScan) absentSecrets(annotations map[string]string) (keys []string) {
	var known map[string]bool
	for key, value := range annotations {
		if !strings.HasPrefix(key, record.IssuedPrefix) {
			continue
		}
		if mark, ok := issued.Parse(&p.owner, value); !ok || !mark.InScope(&p.owner, p.Family, p.Manager, p.namespaces) {
			continue
		}
		if known == nil {
			known = map[string]bool{}
			for secret := range p.wanted {
				known[issued.Key(&p.owner, secret, p.Manager)] = true
			}
			for _, secret := range p.listed {
				known[issued.Key(&p.owner, secret, p.Manager)] = true
			}
		}
		if !known[key] {
			keys = append(keys, key)
		}
	}
	return keys
}

// confirmAndForget checks that the owner is up to date, and removes its annotations for the
// Secrets that are about to be deleted or are gone. A Secret of that name can then be generated
// again. If the list is incomplete, no Secret counts as gone.
func (p *pruneScan) confirmAndForget(ctx context.Context, c *Cleaner, complete bool) error {
	owner := c.secrets().CheckOwner(p.owner)
	if err := owner.Require(ctx, own.SameVersion); err != nil {
		return err
	}
	now, _ := owner.Read(ctx) // Require has made the request.
	var keys []string
	if complete {
		keys = p.absentSecrets(now.Annotations)
	}
	for _, secret := range p.unwanted {
		keys = append(keys, issued.AllKeys(&p.owner, keyOf(secret), now.Annotations)...)
	}
	return owner.RemoveMarks(ctx, keys...)
}
