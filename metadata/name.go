package metadata

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/secretkit/secretkit/internal/names"
)

// Name shortens a derived name, such as owner.Name+"-app", to the 253 characters that most
// kinds allow. A name that fits is returned unchanged. A longer name is truncated and ends in
// a hash of the full name. The result is the same in every release.
func Name(name string) string {
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	return names.Shorten(name, name, validation.DNS1123SubdomainMaxLength)
}

// ShortName is like [Name] for a Service, a Job or a label value. The result has at most 63
// characters, has no dot, and starts with a letter.
func ShortName(name string) string {
	readable := strings.ReplaceAll(name, ".", "-")
	if name == "" || name[0] < 'a' || name[0] > 'z' {
		readable = "x" + readable
	}
	if readable == name && len(name) <= validation.DNS1123LabelMaxLength {
		return name
	}
	return names.Shorten(readable, name, validation.DNS1123LabelMaxLength)
}
