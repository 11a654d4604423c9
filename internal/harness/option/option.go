// Package option lets a message name an option of the check. Each front end spells the option
// in its own way: as a field of secrettest.Subject, or as a flag of secretcheck.
package option

import "regexp"

// The options that have no value in a message.
const (
	Manifests = "⟦manifests⟧"
	Stable    = "⟦stable⟧"
	Public    = "⟦public⟧"
	Retained  = "⟦retained⟧"
)

// Never names the option that leaves an action out of the schedules.
func Never(action string) string { return "⟦never " + action + "⟧" }

// Skip names the option that switches a rule off.
func Skip(rule string) string { return "⟦skip " + rule + "⟧" }

var reference = regexp.MustCompile(`⟦([a-z]+) ?([-a-z]*)⟧`)

// Spell returns text with each option spelled by a front end. The value may be empty.
func Spell(text string, spell func(name, value string) string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		parts := reference.FindStringSubmatch(found)
		return spell(parts[1], parts[2])
	})
}

// SpellError is like [Spell] for the message of an error, which may be nil.
func SpellError(err error, spell func(name, value string) string) error {
	if err == nil {
		return nil
	}
	return spelled{Spell(err.Error(), spell), err}
}

type spelled struct {
	text  string
	cause error
}

func (e spelled) Error() string { return e.text }
func (e spelled) Unwrap() error { return e.cause }
