package state

import "strings"

// Conditions returns each object's phase and the status of its conditions. If a status is
// not "True", the condition's reason is appended to it.
func Conditions(objects ...Object) map[Path]string {
	out := map[Path]string{}
	for _, obj := range objects {
		for field, value := range obj.Fields {
			p := Path{obj.ID, field}
			if name, ok := strings.CutSuffix(field, "].status"); ok && p.InStatus() && value != "True" {
				out[p] = value + obj.Fields[name+"].reason"]
			} else if ok && p.InStatus() || field == "status.phase" {
				out[p] = value
			}
		}
	}
	return out
}

// ConditionsChanged reports whether after has a condition or phase that is missing or
// different in before. It ignores removed conditions, which do not indicate a problem.
func ConditionsChanged(before, after map[Path]string) bool {
	for p, status := range after {
		if status != before[p] {
			return true
		}
	}
	return false
}
