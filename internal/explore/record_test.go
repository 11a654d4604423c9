package explore

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// The checks read the record as docs/reference/stored-format.md describes it, and use none of the library's code.
type record struct {
	VersionOf        string
	Managers, Guests map[string]share
}

type share struct {
	Retain   bool
	Versions []string
	Keys     map[string]struct{ Token string }
}

func (r record) retained() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Managers)), func(s share) bool { return s.Retain })
}

func (r record) shares() []share {
	return slices.AppendSeq(slices.Collect(maps.Values(r.Managers)), maps.Values(r.Guests))
}

func (r record) isCurrent(version string) bool {
	return slices.ContainsFunc(r.shares(), func(s share) bool { return slices.Index(s.Versions, version) == 0 })
}

func (r record) hasToken(token string) bool {
	return slices.ContainsFunc(r.shares(), func(s share) bool { return s.Keys["password"].Token == token })
}

// records has each text that has been parsed, since most runs store the same few.
var records sync.Map

// recordOf returns a record that must not be modified.
func recordOf(secret *corev1.Secret) (r record) {
	if secret == nil {
		return r
	}
	text := secret.Annotations["secretkit/record"]
	if known, ok := records.Load(text); ok {
		return known.(record)
	}
	_ = json.Unmarshal([]byte(text), &r) // It may have none.
	if !saltsDiffer {
		records.Store(text, r)
	}
	return r
}

const rotationsAnnotation = "secretkit/rotations"

// A storedRotation leaves out the wait.
type storedRotation struct{ Name, Stage, Reason, Since string }

// rotationOf returns that of the password.
func rotationOf(secret *corev1.Secret) storedRotation {
	var all struct{ Password storedRotation }
	if secret != nil && secret.Annotations[rotationsAnnotation] != "" {
		must(json.Unmarshal([]byte(secret.Annotations[rotationsAnnotation]), &all))
	}
	return all.Password
}

// onlyAdds reports whether all that a write does is add keys and set labels.
func onlyAdds(before, after *corev1.Secret) bool {
	was, is := facts(before), facts(after)
	for fact, value := range was {
		if now, kept := is[fact]; !kept || now != value && !strings.HasPrefix(fact, "label ") {
			return false
		}
	}
	for fact := range is {
		if _, had := was[fact]; had || strings.HasPrefix(fact, "label ") || strings.HasPrefix(fact, "data ") || strings.Contains(fact, "/labels/") {
			continue
		}
		if fact == "record/v" || fact == "record/salt" { // They come with a guest's first key.
			continue
		}
		_, inKeys, _ := strings.Cut(fact, "/keys/")
		key, field, _ := strings.Cut(inKeys, "/")
		if _, old := before.Data[key]; key == "" || old || field == "token" {
			return false
		}
	}
	return true
}

// facts flattens a Secret and its record.
func facts(secret *corev1.Secret) map[string]string {
	all := map[string]string{"owners": fmt.Sprint(len(secret.OwnerReferences)), "immutable": fmt.Sprint(secret.Immutable != nil)}
	for key, value := range secret.Labels {
		all["label "+key] = value
	}
	for key, value := range secret.Data {
		all["data "+key] = string(value)
	}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			if len(value) == 0 {
				all[path] = ""
			}
			for name, member := range value {
				walk(path+"/"+name, member)
			}
		case []any:
			for i, item := range value {
				if strings.HasSuffix(path, "/labels") {
					i = 0
				}
				all[fmt.Sprint(path, "/", item)] = fmt.Sprint(i)
			}
		default:
			all[path] = fmt.Sprint(value)
		}
	}
	var rec map[string]any
	_ = json.Unmarshal([]byte(secret.Annotations["secretkit/record"]), &rec) // It may have none.
	for name, member := range rec {
		walk("record/"+name, member)
	}
	return all
}
