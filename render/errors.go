package render

import (
	"errors"
	"strconv"
	"strings"

	"github.com/secretkit/secretkit/internal/fault"
)

// Several formats share these errors. No error may quote a value.
var (
	errTooLarge  = errors.New("takes the output past 1 MiB, the most that a Secret holds")
	errTooDeep   = errors.New("nests deeper than 100 levels, or contains itself")
	errDuplicate = errors.New("the key appears twice")
	errEmptyKey  = errors.New("the key is empty")
	errKeyless   = errors.New("a comment or preamble takes no key")
	errNotName   = errors.New("the key must be ASCII letters, digits and _, and not start with a digit")
	errNotUTF8   = errors.New("is not valid UTF-8; encode binary data as base64 or hex")
	errKeyUTF8   = errors.New("the key is not valid UTF-8")
	errNUL       = errors.New("holds a NUL byte, which the format cannot")
	errNull      = errors.New("is nil, and the format has no null; set Omit to leave it out")
	errNested    = errors.New("is a list or map, which the format cannot hold here")
	errNotFinite = errors.New("is NaN or infinite, which the format cannot hold")
	errCode      = errors.New("is Python code, which only the Python format takes")
)

// These limit how much of a key, and how many steps of a path, an error shows.
const (
	shownKeyBytes = 100
	shownSteps    = 8
)

// pathError is an error with the path of the setting that caused it, such as "db"."hosts"[2].
type pathError struct {
	steps []string // innermost first
	cause error
}

func (e *pathError) Error() string {
	var path strings.Builder
	for i := range e.steps {
		if i == shownSteps {
			path.WriteString("...")
			break
		}
		path.WriteString(e.steps[len(e.steps)-1-i])
	}
	return "setting " + strings.TrimPrefix(path.String(), ".") + ": " + e.cause.Error()
}

func withStep(step string, err error) error {
	var inner *pathError
	if !errors.As(err, &inner) {
		inner = &pathError{cause: err}
	}
	inner.steps = append(inner.steps, step)
	return inner
}

func atKey(key string, err error) error { return withStep("."+showKey(key), err) }
func atIndex(i int, err error) error    { return withStep("["+strconv.Itoa(i)+"]", err) }

func showKey(key string) string {
	if len(key) > shownKeyBytes {
		return strconv.Quote(key[:shownKeyBytes]) + "..."
	}
	return strconv.Quote(key)
}

// invalidInput wraps err for return from the named exported function.
func invalidInput(function string, err error) error {
	return fault.Invalid.Errorf("render.%s: %w", function, err)
}
