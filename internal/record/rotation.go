package record

import (
	"slices"
	"strings"
	"time"
)

// These names are part of the stored format.
const (
	// RotationsAnnotation names the rotations of a Secret, and says how far each has come.
	RotationsAnnotation = Prefix + "rotations"
	// ForceAnnotation and AbandonAnnotation are set by a person, to the name of a rotation.
	ForceAnnotation   = Prefix + "force"
	AbandonAnnotation = Prefix + "abandon"

	// Pending is the stage of a replacement that waits for its window.
	Pending = "Pending"
)

// Rotations is keyed by the first key of each entry, in bytewise order.
type Rotations map[string]Rotation

// A Rotation describes one that is pending or in progress. The stage keys decide on the stage, so
// a Rotation that disagrees with them is replaced.
type Rotation struct {
	Name   string `json:"name"`
	Stage  string `json:"stage"`
	Reason string `json:"reason,omitempty"`
	// Since is when the values last changed or, if it is Pending, when it was first held.
	Since time.Time `json:"since"`
	// Began is when the next values were proposed, on the clock of [Changes]. It is zero if that is
	// not known.
	Began time.Time `json:"began,omitzero"`
	// Share is who holds a Pending one, if that is not the default manager.
	Share string `json:"share,omitempty"`
	// Driven is true if package rotation watches over it, and reports a stall itself.
	Driven bool `json:"driven,omitempty"`
	Wait   Wait `json:"wait,omitzero"`
}

// A Wait is what package rotation remembers about the gates of one stage.
type Wait struct {
	// Stored is a time on the API server's clock by which the stage was stored.
	Stored time.Time `json:"stored,omitzero"`
	// Timers has the time at which each After gate was reached.
	Timers []time.Time `json:"timers,omitempty"`
	// Restarts counts how often a timer has had to start again.
	Restarts int `json:"restarts,omitempty"`
	// Held is when a wait with no known end began, and Passed is how many gates with a known end
	// came before it.
	Held   time.Time `json:"held,omitzero"`
	Passed int       `json:"passed,omitempty"`
	// Deadline is when the stage counts as stalled.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Equal reports whether the two have the same times.
func (w Wait) Equal(other Wait) bool {
	return w.Stored.Equal(other.Stored) && w.Held.Equal(other.Held) && w.Passed == other.Passed && w.Restarts == other.Restarts &&
		w.Deadline.Equal(other.Deadline) && slices.EqualFunc(w.Timers, other.Timers, time.Time.Equal)
}

// IsNamedIn reports whether a person's annotation lists the rotation, or its present stage.
func (r *Rotation) IsNamedIn(annotation string) bool {
	names := strings.FieldsFunc(annotation, func(c rune) bool { return strings.ContainsRune(", \t\r\n\"'", c) })
	return slices.ContainsFunc(names, func(name string) bool {
		name, stage, staged := strings.Cut(name, "/")
		return name == r.Name && (!staged || strings.EqualFold(stage, r.Stage))
	})
}

// ParseRotations returns none for a damaged annotation.
func ParseRotations(text string) Rotations { return parseOrZero[Rotations](text) }

// RotationsOf returns the rotations of the Secret with these annotations.
func RotationsOf(annotations map[string]string) Rotations {
	return ParseRotations(annotations[RotationsAnnotation])
}

func (r Rotations) String() string { return encodeValid(r) }
