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
	Mounted   bool   // it is only in volumes that the kubelet updates
	Init      bool   // only an init container has it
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

// A Reference is one use of a Secret by a pod or a pod template.
type Reference struct {
	Secret state.ID
	Field  string   // where its name is
	Keys   []string // empty for the whole Secret
	// Optional means that the pod starts without it.
	Optional bool
	Mounted  bool // it is in a volume that the kubelet updates
	Init     bool // it is a variable of an init container
}

// reference matches the name of a Secret in a volume, a projected volume, env or envFrom.
var reference = regexp.MustCompile(`^(((?:.*\.)?spec\.)(?:(volumes\[\d+\]).*\.secret|\w+\[\d+\]\.env.*\.secret(?:Key)?Ref))\.(?:name|secretName)$`)

// References returns the uses of Secrets in a pod or a workload, volumes first.
func References(obj state.Object) (all []Reference) {
	fields := slices.Sorted(maps.Keys(obj.Fields))
	for _, field := range slices.Backward(fields) {
		if !strings.Contains(field, ".secret") {
			continue
		}
		match := reference.FindStringSubmatch(field)
		if match == nil {
			continue
		}
		prefix, spec, volume := match[1], match[2], match[3]
		ref := Reference{
			Secret: state.ID{Kind: "Secret", Namespace: obj.Namespace, Name: obj.Fields[field]}, Field: field,
			Optional: obj.Fields[prefix+".optional"] == "true", Mounted: volume != "", Init: strings.HasPrefix(field, spec+"initContainers"),
		}
		for _, other := range fields {
			if strings.HasPrefix(other, prefix+".") && strings.HasSuffix(other, ".key") {
				ref.Keys = append(ref.Keys, obj.Fields[other])
			}
			mount, isSubPath := strings.CutSuffix(other, ".subPath")
			if ref.Mounted && isSubPath && strings.HasPrefix(other, spec+"containers") && obj.Fields[mount+".name"] == obj.Fields[spec+volume+".name"] {
				ref.Mounted = false
			}
		}
		all = append(all, ref)
	}
	return all
}

func (world *World) start(id state.ID, pod map[string]string) {
	loaded := map[state.Path]Loaded{}
	for _, ref := range References(state.Object{ID: id, Fields: pod}) {
		secret := world.Objects[ref.Secret]
		lacks := func(key string) bool { _, ok := secret["data."+key]; return !ok }
		if (secret == nil || slices.ContainsFunc(ref.Keys, lacks)) && !ref.Optional {
			return
		}
		for field, text := range secret {
			p := state.Path{ID: ref.Secret, Field: field}
			_, known := loaded[p]
			if key, isData := p.DataKey(); isData && (len(ref.Keys) == 0 || slices.Contains(ref.Keys, key)) && (!known || !ref.Init) {
				loaded[p] = Loaded{text, secret["uid"], ref.Mounted, ref.Init}
			}
		}
	}
	world.Pods[id] = loaded
}
