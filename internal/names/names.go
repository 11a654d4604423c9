// Package names shortens text to fit into a Kubernetes name. Its output is stored in
// clusters, and must never change.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Shorten returns a name of at most limit bytes: the start of readable, a dash, and 32 hex
// digits of the SHA-256 of whole. With 128 bits, it is infeasible to craft a name that
// collides with a given one.
func Shorten(readable, whole string, limit int) string {
	sum := sha256.Sum256([]byte(whole))
	hash := hex.EncodeToString(sum[:16])
	start := strings.Trim(readable[:min(len(readable), limit-len(hash)-1)], "-._")
	if start == "" {
		return hash
	}
	return start + "-" + hash
}

// StampKey returns the key of the annotation for the stamp with this name.
func StampKey(name string) string { return "secretkit/digest." + stampName(name) }

// ChangeKey returns the key of the annotation that says why that stamp last changed.
func ChangeKey(name string) string { return "secretkit/change." + stampName(name) }

func stampName(name string) string {
	const maxName = 63 - len("digest.")
	clean := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, name)
	if name == "" || len(name) > maxName || strings.TrimRight(clean, "-._") != name {
		name = Shorten(clean, name, maxName)
	}
	return name
}
