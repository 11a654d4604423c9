// Package issued keeps the annotations by which an owner remembers that a Secret has held a
// value that must not be generated again. docs/reference/stored-format.md describes them.
package issued

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/names"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
)

// maxName leaves room for the longest suffix.
const maxName = 63 + len(record.Prefix) - len(record.IssuedPrefix) - len("__keys-00000000")

// Key returns the key of the owner's annotation for a Secret that it owns. Each manager has its
// own, because one manager's values may be lost and another's not.
func Key(owner *own.Owner, secret client.ObjectKey, manager string) string {
	if manager == "" {
		return key(owner, secret, "")
	}
	return key(owner, secret, fmt.Sprintf("__%08x", sum(manager)))
}

// KeysOnlyKey is like [Key] for a Secret that the owner only writes keys into.
func KeysOnlyKey(owner *own.Owner, secret client.ObjectKey, manager string) string {
	return key(owner, secret, fmt.Sprintf("__keys-%08x", sum(manager)))
}

func key(owner *own.Owner, secret client.ObjectKey, suffix string) string {
	name := secret.Name
	if secret.Namespace != owner.Namespace || owner.Cluster != "" {
		name = secret.Namespace + "_" + name // No name has an underscore.
	}
	readable := name
	if owner.Cluster != "" {
		name = owner.Cluster + "_" + name
		if len(validation.IsDNS1123Label(owner.Cluster)) == 0 {
			readable = name
		}
	}
	if len(name) > maxName || readable != name {
		name = names.Shorten(readable, name, maxName)
	}
	return record.IssuedPrefix + name + suffix
}

// AllKeys returns the keys of every manager's annotation for a Secret, sorted.
func AllKeys(owner *own.Owner, secret client.ObjectKey, annotations map[string]string) (keys []string) {
	base := key(owner, secret, "")
	for key := range annotations {
		if suffix, ok := strings.CutPrefix(key, base); ok && (suffix == "" || strings.HasPrefix(suffix, "__")) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// A Mark is the value of an annotation. It holds checksums, so that its size is fixed.
type Mark struct {
	// name and namespace are the owner's. They tell it from a copy.
	name, namespace uint32
	// salt tells the Secret from one that was created in its place.
	salt uint32
	// scope and place, the Secret's namespace, tell which Prune may forget it once it is gone.
	scope, place uint32
}

// KeysOnlyMark returns the mark for a stored Secret that the owner only writes keys into.
func KeysOnlyMark(owner *own.Owner, secret metav1.Object, salt []byte) Mark {
	return Mark{name: sum(owner.Name), namespace: sum(owner.Namespace), salt: crc32.ChecksumIEEE(salt), place: sum(secret.GetNamespace())}
}

// MarkOf returns the manager's mark for a stored Secret of the owner's.
func MarkOf(owner *own.Owner, secret metav1.Object, salt []byte, manager string) Mark {
	m := KeysOnlyMark(owner, secret, salt)
	m.scope = scopeOf(owner, secret.GetLabels()[record.FamilyLabel], manager)
	return m
}

func scopeOf(owner *own.Owner, family, manager string) uint32 {
	if owner.Cluster != "" {
		family = "@" + url.PathEscape(owner.Cluster) + "/" + family // No family has an @.
	}
	return sum(family + "/" + manager)
}

func sum(s string) uint32 { return crc32.ChecksumIEEE([]byte(s)) }

func (m Mark) String() string {
	var raw [20]byte
	for i, part := range [...]uint32{m.name, m.namespace, m.salt, m.scope, m.place} {
		binary.BigEndian.PutUint32(raw[4*i:], part)
	}
	return hex.EncodeToString(raw[:])
}

// Parse returns the mark in an annotation's value, if it has one that was made for an owner
// of this name.
func Parse(owner *own.Owner, value string) (m Mark, ok bool) {
	var raw [20]byte
	if len(value) != hex.EncodedLen(len(raw)) {
		return Mark{}, false
	}
	if _, err := hex.Decode(raw[:], []byte(value)); err != nil {
		return Mark{}, false
	}
	part := func(i int) uint32 { return binary.BigEndian.Uint32(raw[4*i:]) }
	m = Mark{part(0), part(1), part(2), part(3), part(4)}
	return m, m.name == sum(owner.Name)
}

// MadeIn reports whether the owner was in this namespace when it was marked.
func (m Mark) MadeIn(namespace string) bool { return m.namespace == sum(namespace) }

// HasSalt reports whether the mark is for the Secret that has this salt.
func (m Mark) HasSalt(salt []byte) bool { return len(salt) > 0 && m.salt == crc32.ChecksumIEEE(salt) }

// InScope reports whether the manager had the Secret in this family, in the cluster that owner
// is being written to, and in one of the namespaces, where "" means any.
func (m Mark) InScope(owner *own.Owner, family, manager string, namespaces []string) bool {
	return m.scope == scopeOf(owner, family, manager) && slices.ContainsFunc(namespaces, func(name string) bool { return name == "" || sum(name) == m.place })
}
