package webhookcert

import "time"

// maxSkew is how far apart the clocks of two replicas may be. Package pki backdates a certificate
// by as much.
const maxSkew = 5 * time.Minute

// A place is one caBundle.
type place struct {
	target  target
	pointer string
}

// A sighting is a certificate in a caBundle, and since when it is known to have been there.
type sighting struct {
	root
	since time.Time
}

// trust says since when each caBundle has had each of its certificates, by the replica's own clock.
type trust map[place]map[string]sighting

// observe returns the trust after the targets were found as in readings, at now or before.
func (t trust) observe(readings []reading, now time.Time) trust {
	next := trust{}
	for _, r := range readings {
		for pointer, b := range r.bundles {
			at := place{r.target, pointer}
			next[at] = map[string]sighting{}
			for _, ca := range b {
				seen, ok := t[at][ca.der]
				// Another note means that the caBundle was reset and injected between two readings.
				if !ok || !seen.added.Equal(ca.added) {
					seen = sighting{ca, now}
				}
				// An old note spares a replica that restarts the wait.
				if latest := ca.added.Add(maxSkew); !ca.added.IsZero() && latest.Before(seen.since) {
					seen.since = latest
				}
				next[at][ca.der] = seen
			}
		}
	}
	return next
}

// since returns from when every caBundle has had all of ca, or false if one lacks a part.
func (t trust) since(ca bundle) (since time.Time, everywhere bool) {
	for _, sightings := range t {
		for _, r := range ca {
			seen, ok := sightings[r.der]
			if !ok {
				return time.Time{}, false
			}
			if seen.since.After(since) {
				since = seen.since
			}
		}
	}
	return since, true
}
