// Package issued keeps the annotations by which an owner remembers that a Secret has held a
// value that must not be generated again. docs/stored-format.md describes them.
package issued

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/names"
	"github.com/secretkit/secretkit/internal/record"
)

const maxName = 63 + len(record.Prefix) - len(record.IssuedPrefix)

// Key returns the key of the owner's annotation for a Secret.
func Key(owner record.Owner, secret client.ObjectKey) string {
	name := secret.Name
	if secret.Namespace != owner.Namespace {
		name = secret.Namespace + "_" + name // No name has an underscore.
	}
	if len(name) > maxName {
		name = names.Shorten(name, name, maxName)
	}
	return record.IssuedPrefix + name
}

// A Mark is the value of an annotation. It holds checksums, so that its size is fixed.
type Mark struct {
	// name and namespace are the owner's. They tell it from a copy.
	name, namespace uint32
	// salt tells the Secret from one that was created in its place.
	salt uint32
	// scope tells which Prune may forget the Secret, once it is gone.
	scope uint32
}

// MarkOf returns the mark for a stored Secret, whose record is rec.
func MarkOf(owner record.Owner, secret metav1.Object, rec record.Record) Mark {
	m := Mark{name: sum(owner.Name), namespace: sum(owner.Namespace), salt: crc32.ChecksumIEEE(rec.Salt)}
	if rec.Owner.Named() == owner.Named() {
		managers := make([]string, 0, 2)
		for name, share := range rec.Managers {
			if share.Owns {
				managers = append(managers, name)
			}
		}
		slices.Sort(managers)
		m.scope = scopeOf(secret.GetLabels()[record.FamilyLabel], strings.Join(managers, "/"))
	}
	return m
}

func scopeOf(family, managers string) uint32 { return sum(family + "/" + managers) }

func sum(s string) uint32 { return crc32.ChecksumIEEE([]byte(s)) }

func (m Mark) String() string {
	var raw [16]byte
	for i, part := range [...]uint32{m.name, m.namespace, m.salt, m.scope} {
		binary.BigEndian.PutUint32(raw[4*i:], part)
	}
	return hex.EncodeToString(raw[:])
}

// Parse returns the mark in an annotation's value, if it has one that was made for an owner
// of this name.
func Parse(owner record.Owner, value string) (m Mark, ok bool) {
	var raw [16]byte
	if len(value) != hex.EncodedLen(len(raw)) {
		return Mark{}, false
	}
	if _, err := hex.Decode(raw[:], []byte(value)); err != nil {
		return Mark{}, false
	}
	part := func(i int) uint32 { return binary.BigEndian.Uint32(raw[4*i:]) }
	m = Mark{part(0), part(1), part(2), part(3)}
	return m, m.name == sum(owner.Name)
}

// MadeIn reports whether the owner was in this namespace when it was marked.
func (m Mark) MadeIn(namespace string) bool { return m.namespace == sum(namespace) }

// HasSalt reports whether the mark is for the Secret that has this salt.
func (m Mark) HasSalt(salt []byte) bool { return len(salt) > 0 && m.salt == crc32.ChecksumIEEE(salt) }

// InScope reports whether the Secret was in the family, and had only this manager.
func (m Mark) InScope(family, manager string) bool { return m.scope == scopeOf(family, manager) }

// Foreign reports whether the owner only wrote keys into the Secret.
func (m Mark) Foreign() bool { return m.scope == 0 }
