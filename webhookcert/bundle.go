package webhookcert

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"time"
)

// A bundle is the content of a caBundle. A line of text before each certificate says when it was
// added, or when it may be removed. PEM readers skip such text. These times are kept here because
// they have to outlast the Secret and every replica, and change under the same lock as the bundle.
type bundle []root

// A root is one certificate of a bundle. Both times are zero if someone else has put it there.
type root struct {
	der   string
	added time.Time // for a CA that is in the Secret
	until time.Time // for a CA that no longer is
}

const (
	addedNote = "# added "
	untilNote = "# retired, kept until "
	pemBegin  = "-----BEGIN "

	// maxRetired bounds a bundle if something deletes the Secret over and over.
	maxRetired = 16
)

// parseBundle skips what the API server skips, such as a chart's placeholder.
func parseBundle(text []byte) bundle {
	var b bundle
	for {
		block, rest := pem.Decode(text)
		if block == nil {
			return b
		}
		read := text[:len(text)-len(rest)]
		before := string(read[:bytes.LastIndex(read, []byte(pemBegin))])
		text = rest
		if _, err := x509.ParseCertificate(block.Bytes); err != nil || block.Type != "CERTIFICATE" || len(block.Headers) > 0 {
			continue
		}
		if der := string(block.Bytes); b.index(der) < 0 {
			b = append(b, root{der: der, added: noted(before, addedNote), until: noted(before, untilNote)})
		}
	}
}

func noted(text, note string) time.Time {
	_, value, _ := strings.Cut(text, note)
	at, _ := time.Parse(time.RFC3339Nano, strings.TrimSpace(value)) // A damaged note counts as none.
	return at
}

func (b bundle) encode() []byte {
	var text []byte
	for _, r := range b {
		if !r.until.IsZero() {
			text = append(text, untilNote+r.until.UTC().Format(time.RFC3339Nano)+"\n"...)
		} else if !r.added.IsZero() {
			text = append(text, addedNote+r.added.UTC().Format(time.RFC3339Nano)+"\n"...)
		}
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(r.der)})...)
	}
	return text
}

func (b bundle) index(der string) int {
	return slices.IndexFunc(b, func(r root) bool { return r.der == der })
}

// A view is what one replica knows about the CAs.
type view struct {
	// stored has the current and the proposed CA of the Secret. It is empty if they are unknown.
	stored bundle
	// serving is the CA of the replica's own certificate, if that is valid.
	serving bundle
	// now is a time after the Secret was read. A CA that was not in it signs nothing that outlasts
	// now + keep.
	now  time.Time
	keep time.Duration
}

// merge returns b with the CAs that v needs, and without the retired ones whose time is up.
// It retires every other CA. If the stored CAs are unknown, it only adds.
func (b bundle) merge(v view) bundle {
	var merged, retired bundle
	for _, r := range b {
		switch {
		case len(v.stored) == 0:
		case v.stored.index(r.der) >= 0:
			if !r.until.IsZero() {
				r = root{der: r.der, added: v.now}
			}
		case r.until.IsZero():
			retired = append(retired, root{der: r.der, until: v.now.Add(v.keep)})
			continue
		case !v.now.Before(r.until):
			continue
		}
		merged = append(merged, r)
	}
	merged = append(merged, retired...)
	for _, r := range v.stored {
		if merged.index(r.der) < 0 {
			merged = append(merged, root{der: r.der, added: v.now})
		}
	}
	for _, r := range v.serving {
		if merged.index(r.der) < 0 {
			merged = append(merged, root{der: r.der, until: v.now.Add(v.keep)})
		}
	}
	return merged.trim(v.serving)
}

// trim removes the CAs that were retired first, beyond maxRetired. A replica that still serves one
// of them adds it again, at the end.
func (b bundle) trim(serving bundle) bundle {
	retired := slices.DeleteFunc(slices.Clone(b), func(r root) bool { return r.until.IsZero() })
	excess := max(len(retired)-maxRetired, 0)
	retired = slices.DeleteFunc(retired, func(r root) bool { return serving.index(r.der) >= 0 })
	dropped := retired[:min(excess, len(retired))]
	return slices.DeleteFunc(b, func(r root) bool { return dropped.index(r.der) >= 0 })
}
