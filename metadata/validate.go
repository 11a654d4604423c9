package metadata

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
)

var anyKey = []string{"*"}

// keyProblems and valueProblems call apimachinery only for input that is not obviously valid,
// because its regular expressions would dominate the run time. Its messages do not quote the
// input.
func keyProblems(key string) []string {
	prefix, name, prefixed := strings.Cut(key, "/")
	if !prefixed && isPlain(key, "-._") || prefixed && isPlainDomain(prefix) && isPlain(name, "-._") {
		return nil
	}
	return validation.IsQualifiedName(key)
}

func valueProblems(value string) []string {
	if value == "" || isPlain(value, "-._") {
		return nil
	}
	return validation.IsValidLabelValue(value)
}

func isPlainDomain(domain string) bool {
	for label := range strings.SplitSeq(domain, ".") {
		if !isPlain(label, "-") {
			return false
		}
	}
	return len(domain) <= validation.DNS1123SubdomainMaxLength && domain == strings.ToLower(domain)
}

// isPlain reports whether s is 1 to 63 letters and digits, with any of inner between them.
func isPlain(s, inner string) bool {
	for i := range len(s) {
		c := s[i]
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && (i == 0 || i == len(s)-1 || strings.IndexByte(inner, c) < 0) {
			return false
		}
	}
	return s != "" && len(s) <= validation.LabelValueMaxLength
}

// validate returns an error for the first bad key, checking labels before annotations. s may
// hold a restricted key only if allow matches it.
func validate(s Set, allow []string) error {
	if err := firstProblem(Label, s.Labels, allow); err != nil {
		return err
	}
	return firstProblem(Annotation, s.Annotations, allow)
}

func firstProblem(kind Kind, entries map[string]string, allow []string) error {
	if len(entries) == 0 {
		return nil
	}
	var key, cause string
	for k, v := range entries {
		if p := problem(kind, k, v, allow); p != "" && (cause == "" || k < key) {
			key, cause = k, p
		}
	}
	if cause == "" {
		return nil
	}
	return fault.Invalid.Errorf("%s %.320q: %s", kind, key, cause)
}

func problem(kind Kind, key, value string, allow []string) string {
	name := key
	if kind == Annotation {
		name = strings.ToLower(key) // as the API server does
	}
	if problems := keyProblems(name); len(problems) > 0 {
		return "invalid key: " + strings.Join(problems, "; ")
	}
	switch class := classOf(key); {
	case class == reserved:
		return "the prefix " + record.Prefix + " is reserved"
	case class == restricted && !matchesAny(allow, key):
		return "it would make another controller fill or copy the object, and the operator does not allow it"
	}
	if kind == Label {
		if problems := valueProblems(value); len(problems) > 0 {
			return "invalid value: " + strings.Join(problems, "; ")
		}
	}
	return ""
}
