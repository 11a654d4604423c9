package state

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var quotedTime = regexp.MustCompile(`"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d`)

// isLog reports whether a field is an annotation that holds JSON with a time in it. Like a status,
// it tells what has happened, and two correct runs can differ in that.
func isLog(field, value string) bool {
	isAnnotation := strings.HasPrefix(field, "annotations.") || strings.Contains(field, ".metadata.annotations.")
	return isAnnotation && quotedTime.MatchString(value) && json.Valid([]byte(value))
}

// WithoutLogs returns s without the annotations that record history. It does not modify s.
func (s State) WithoutLogs() State {
	s = slices.Clone(s)
	for i, obj := range s {
		for field, value := range obj.Fields {
			if isLog(field, value) {
				s[i].Fields = maps.Clone(obj.Fields)
				maps.DeleteFunc(s[i].Fields, isLog)
				break
			}
		}
	}
	return s
}
