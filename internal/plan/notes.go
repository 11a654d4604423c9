package plan

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/record"
)

// A note is an annotation on a Secret that says whether the content of a stamp has changed since a
// checksum was first seen; see package stamp. Its value is the stamped keys, separated by commas,
// then a slash and a digest.
const (
	NotePrefix = record.Prefix + "checksum."
	// NoteUnsure precedes the value of a note that was made during a rotation.
	NoteUnsure = "unsure:"
	// NoteOutdated replaces the value of a note when one of its keys is written.
	NoteOutdated = "outdated"
)

// outdateNotes marks the notes that list one of the written keys.
func (d *draft) outdateNotes(written []string) {
	for annotation, value := range d.Annotations {
		if !strings.HasPrefix(annotation, NotePrefix) || value == NoteOutdated {
			continue
		}
		list, _, _ := strings.Cut(strings.TrimPrefix(value, NoteUnsure), "/")
		if slices.ContainsFunc(strings.Split(list, ","), func(key string) bool { return slices.Contains(written, key) }) {
			d.setAnnotation(annotation, NoteOutdated)
		}
	}
}
