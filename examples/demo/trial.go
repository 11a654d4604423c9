package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/secretkit/secretkit/pki"
)

// An outcome is what happened in a trial, and in the steps that led up to it.
type outcome struct {
	counts
	passwords, cas, kills int
}

func (s outcome) String() string {
	return fmt.Sprintf("%9d %4d %6d %7d %15d %19d", s.passwords, s.cas, s.kills, s.logins, s.refused, s.unconnected)
}

// trial asks for rotations faster than they can end.
func (d *database) trial() outcome {
	passwords, cas := len(d.passwords), len(d.cas)
	d.killer.arm()
	var askAt time.Time
	for len(d.passwords) < passwords+d.rotations || len(d.cas) < cas+d.replacements {
		seen := len(d.passwords) + len(d.cas)
		d.await("another password or CA", func() bool {
			if time.Now().After(askAt) {
				askAt = time.Now().Add(rand.N(500 * time.Millisecond))
				d.ask("password")
				// The CAs are spread over the trial, and their requests pile up too.
				if len(d.cas)-cas <= (len(d.passwords)-passwords)*d.replacements/d.rotations {
					d.ask("ca")
				}
			}
			d.look()
			return len(d.passwords)+len(d.cas) > seen
		})
	}
	d.killer.disarm()
	d.awaitRest()
	before := d.counted
	d.counted = outcome{passwords: len(d.passwords), cas: len(d.cas), kills: d.killer.kills}
	return outcome{d.logins.take(), d.counted.passwords - before.passwords, d.counted.cas - before.cas, d.counted.kills - before.kills}
}

func (d *database) ask(what string) {
	d.requests++
	d.patch(d.resource, fmt.Sprintf(`{"metadata":{"annotations":{"database.example.com/rotate-%s":"request %d"}}}`, what, d.requests))
}

func (d *database) checkRevoked() {
	now := d.current()
	accepted := slices.DeleteFunc(slices.Clone(d.passwords), func(password string) bool {
		return isWrongPassword(credentials{password, now.files}.logIn(d.address))
	})
	d.claim(slices.Equal(accepted, []string{now.password}), fmt.Sprintf("the server refuses all %d earlier passwords", len(d.passwords)-1))

	old := d.leaves[:len(d.leaves)-1]
	trusted := slices.ContainsFunc(old, func(files map[string][]byte) bool {
		with := map[string][]byte{pki.TLSCert: files[pki.TLSCert], pki.TLSKey: files[pki.TLSKey], pki.CACert: now.files[pki.CACert]}
		return credentials{now.password, with}.logIn(d.address) == nil || signs(now.files[pki.CACert], files[pki.TLSCert])
	})
	d.claim(!trusted && now.logIn(d.address) == nil, fmt.Sprintf("neither the server nor the clients trust any of the %d earlier CAs", len(old)))
}
