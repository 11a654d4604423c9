package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// A recipe says how an object is made. Only the fields that its method needs are set.
type recipe struct {
	Method      method
	Index, Seed int              `json:",omitempty"`
	Edits       []int            `json:",omitempty"`
	Key         client.ObjectKey `json:",omitzero"`
	Renamed     [2]string        `json:",omitzero"` // a data key, and what it becomes
	Patch       json.RawMessage  `json:",omitempty"`
	From        int              `json:",omitempty"` // the position of an earlier object in the token
}

type method int

const (
	editedSample  method = iota // sample Index after Edits
	writtenSecret               // Secret Index of the manifests
	editedSecret                // the same, edited with Seed
	drawnOwner                  // a draw with Seed, under the name Key
	drawnSource                 // source Index of a draw with Seed for the owner From
	variedSecret                // the source From under the name Key, with the passwords of style Index
	patched                     // From, or an empty Secret, after the merge patch Patch
)

// An origin is an object that Inputs has handed out, and how it was made.
type origin struct {
	recipe
	obj, from client.Object
}

func (in *Inputs) made(obj client.Object, how recipe) {
	in.origins = append(in.origins, origin{recipe: how, obj: obj})
}

// follow returns the object of a recipe, or nil. Sources of one draw may belong together,
// as a certificate and its CA do, so drawn keeps each draw by its seed.
func (in *Inputs) follow(r recipe, from client.Object, drawn map[int][]*corev1.Secret) client.Object {
	s := at(in.samples, r.Index)
	switch {
	case r.Method == editedSample && s != nil && !slices.ContainsFunc(r.Edits, func(i int) bool { return i < 0 || i >= len(s.edits) }):
		return s.version(r.Edits)
	case r.Method == writtenSecret:
		return at(in.secrets, r.Index)
	case r.Method == editedSecret && at(in.secrets, r.Index) != nil:
		return in.editSecret(r.Index, r.Seed)
	case r.Method == drawnOwner && in.options.Owner != nil:
		return in.drawOwner(r.Seed, r.Key)
	case r.Method == drawnSource && from != nil:
		if drawn[r.Seed] == nil {
			drawn[r.Seed] = in.drawSources(r.Seed, from)
		}
		return at(drawn[r.Seed], r.Index)
	case r.Method == variedSecret && cluster.AsSecret(from) != nil && at(passwordEnds, r.Index) != "":
		return in.varySecret(cluster.AsSecret(from), r)
	case r.Method == patched:
		base := cmp.Or[client.Object](from, &corev1.Secret{})
		obj := reflect.New(reflect.TypeOf(base).Elem()).Interface().(client.Object)
		if data, err := jsonpatch.MergePatch(asJSON(base), r.Patch); err == nil && json.Unmarshal(data, obj) == nil {
			in.origins = append(in.origins, origin{r, obj, from})
			return obj
		}
	}
	return nil
}

// originOf returns how obj was made. If package schedule has derived it, that is the
// shortest patch that reveals no content.
func (in *Inputs) originOf(obj client.Object) (best origin, err error) {
	if i := slices.IndexFunc(in.origins, func(o origin) bool { return reflect.DeepEqual(o.obj, obj) }); i >= 0 {
		return in.origins[i], nil
	}
	want := asJSON(obj)
	try := func(from, base client.Object) {
		if reflect.TypeOf(base) != reflect.TypeOf(obj) {
			return
		}
		patch, err := jsonpatch.CreateMergePatch(asJSON(base), want)
		if err == nil && (best.Patch == nil || len(patch) < len(best.Patch)) && revealsNothing(patch) {
			best = origin{recipe: recipe{Method: patched, Patch: patch}, from: from}
		}
	}
	try(nil, &corev1.Secret{})
	for _, o := range in.origins {
		try(o.obj, o.obj)
	}
	if best.Patch == nil {
		err = fmt.Errorf("a replay token cannot describe %s without its content", state.IDOf(obj))
	}
	return best, err
}

// revealsNothing reports whether a merge patch sets only the kind, metadata, and keys that
// are empty or hold the filler of package schedule.
func revealsNothing(patch []byte) bool {
	var allowed struct {
		APIVersion, Kind string
		Metadata         json.RawMessage
		Data             map[string][]byte
	}
	strict := json.NewDecoder(bytes.NewReader(patch))
	strict.DisallowUnknownFields()
	return strict.Decode(&allowed) == nil && !slices.ContainsFunc(slices.Collect(maps.Values(allowed.Data)), func(value []byte) bool {
		return len(value) > 0 && string(value) != "removed-later"
	})
}

// asJSON writes a Secret's nil value as an empty one, because null in a merge patch
// removes the key.
func asJSON(obj client.Object) []byte {
	if secret, ok := cluster.Clone(obj).(*corev1.Secret); ok {
		for key, value := range secret.Data {
			secret.Data[key] = append([]byte{}, value...)
		}
		obj = secret
	}
	data, _ := json.Marshal(obj) // cannot fail on an API type
	return data
}
