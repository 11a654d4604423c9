package policy

import (
	"strings"

	"github.com/secretkit/secretkit/internal/fault"
)

// Update is an update policy, which controls whether a stored value may be overwritten. It
// is [None] or [Replace], in any letter case. Empty means None.
type Update string

// The update policies.
const (
	None    Update = "None"    // write the key only if it is missing
	Replace Update = "Replace" // overwrite it when its source changes or a trigger fires
)

// ParseUpdate parses the name of an update policy, ignoring letter case and surrounding
// space. It returns [None] for an empty string, and an error for an unknown name.
func ParseUpdate(s string) (Update, error) {
	switch name := strings.TrimSpace(s); {
	case name == "" || strings.EqualFold(name, string(None)):
		return None, nil
	case strings.EqualFold(name, string(Replace)):
		return Replace, nil
	}
	return "", fault.Invalid.Errorf("unknown update policy %.40q; use None or Replace", s)
}
