package trace

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// A World follows the writes of a run. The zero value is ready to use.
type World struct {
	// Objects has the fields of the Secrets, ConfigMaps and pods, and their "uid".
	Objects map[state.ID]map[string]string
	// Pods has what each running pod read from Secrets when it started.
	Pods map[state.ID]map[state.Path]Loaded
}

// A Loaded is a value that a pod has read.
type Loaded struct {
	Text, UID string // UID is the Secret's
	Mounted   bool   // it is only in volumes, which the kubelet updates
}

// Apply takes the next write. A pod starts once every Secret and key that it requires exists.
func (world *World) Apply(w Write) {
	if w.Kind != "Secret" && w.Kind != "ConfigMap" && w.Kind != "Pod" {
		return
	}
	if world.Objects == nil {
		*world = World{map[state.ID]map[string]string{}, map[state.ID]map[state.Path]Loaded{}}
	}
	fields := map[string]string{}
	maps.Copy(fields, world.Objects[w.ID])
	fields["uid"] = w.UID
	for _, d := range w.Diff {
		fields[d.Field] = d.B
		if !d.InB {
			delete(fields, d.Field)
		}
	}
	world.Objects[w.ID] = fields
	if w.Gone {
		delete(world.Objects, w.ID)
	}
	if w.Gone || w.Replaced || hasEnded(fields) {
		delete(world.Pods, w.ID)
	}
	for id, pod := range world.Objects {
		if id.Kind == "Pod" && world.Pods[id] == nil && !hasEnded(pod) {
			world.start(id, pod)
		}
	}
}

func hasEnded(pod map[string]string) bool {
	return pod["status.phase"] == "Succeeded" || pod["status.phase"] == "Failed"
}

// reference matches the name of a Secret in a pod's volume, projected volume, env or envFrom.
var reference = regexp.MustCompile(`^(spec\.(?:volumes.*\.secret|.*\.env.*\.secret(?:Key)?Ref))\.(?:name|secretName)$`)

func (world *World) start(id state.ID, pod map[string]string) {
	loaded := map[state.Path]Loaded{}
	// In reverse order, volumes come first, and a variable with the same value wins.
	for _, field := range slices.Backward(slices.Sorted(maps.Keys(pod))) {
		match := reference.FindStringSubmatch(field)
		if match == nil {
			continue
		}
		ref, secretID := match[1], state.ID{Kind: "Secret", Namespace: id.Namespace, Name: pod[field]}
		secret, keys := world.Objects[secretID], map[string]bool{}
		for field, key := range pod {
			if strings.HasPrefix(field, ref+".") && strings.HasSuffix(field, ".key") {
				keys["data."+key] = true
			}
		}
		found := 0
		for field, text := range secret {
			if keys[field] || len(keys) == 0 && strings.HasPrefix(field, "data.") {
				loaded[state.Path{ID: secretID, Field: field}] = Loaded{text, secret["uid"], strings.HasPrefix(ref, "spec.volumes")}
				found++
			}
		}
		if (secret == nil || found < len(keys)) && pod[ref+".optional"] != "true" {
			return
		}
	}
	world.Pods[id] = loaded
}
