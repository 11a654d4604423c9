package state

import "strings"

// Conditions returns the phase of each object and the status of its conditions,
// with the reason of one that is not plainly true.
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

// ReportsAnew reports whether after has a condition or a phase that before has not, or
// has otherwise. One that is merely gone tells of no problem.
func ReportsAnew(before, after map[Path]string) bool {
	for p, status := range after {
		if status != before[p] {
			return true
		}
	}
	return false
}
