package input

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// A token is a schedule in which each object is a position in Recipes. Positions start
// at 1, and 0 means no object.
type token struct {
	schedule.Schedule
	Owners, Sources []int
	Steps           []tokenStep
	Recipes         []recipe
	Shape           uint32
}

type tokenStep struct {
	schedule.Step
	Object  int
	Sources []int
}

// dictionary makes the names of the fields cheap. zlib also checks it, and so refuses a
// token from a release with other fields.
var dictionary, _ = json.Marshal(token{Steps: make([]tokenStep, 1), Recipes: make([]recipe, 1)})

var (
	errDamaged = errors.New("the replay token is damaged, or from another release; copy all of it from the report")
	errForeign = errors.New("the replay token is for other manifests or generators; run the check without it to get a new one")
)

// Encode returns a shell-safe token from which [Inputs.Decode] makes plan again. The token
// says how each object was made, and holds no value of a Secret.
func (in *Inputs) Encode(plan schedule.Schedule) (string, error) {
	t := token{Schedule: plan}
	var objects []client.Object
	var failed error
	var add func(client.Object) int
	add = func(obj client.Object) int {
		if i := slices.IndexFunc(objects, func(known client.Object) bool { return reflect.DeepEqual(known, obj) }); i >= 0 || obj == nil {
			return i + 1
		}
		o, err := in.originOf(obj)
		failed = errors.Join(failed, err)
		o.From = add(o.from)
		objects = append(objects, obj)
		t.Recipes = append(t.Recipes, o.recipe)
		return len(objects)
	}
	addSource := func(source *corev1.Secret) int { return add(source) }
	t.Owners, t.Sources = each(plan.Owners, add), each(plan.Sources, addSource)
	t.Steps = each(plan.Steps, func(st schedule.Step) tokenStep { return tokenStep{st, add(st.Object), each(st.Sources, addSource)} })
	t.Shape = in.shape(objects)

	var packed bytes.Buffer
	w, _ := zlib.NewWriterLevelDict(&packed, zlib.BestCompression, dictionary) // The level is valid.
	if err := errors.Join(failed, json.NewEncoder(w).Encode(t), w.Close()); err != nil {
		return "", err
	}
	return base64.RawURLEncoding.EncodeToString(packed.Bytes()), nil
}

// Decode returns the schedule of a token from [Inputs.Encode]. Equal objects share one
// pointer, and an unedited sample is the one in [Inputs.Samples].
func (in *Inputs) Decode(text string) (schedule.Schedule, error) {
	var t token
	if data, err := inflate(text); err != nil || json.Unmarshal(data, &t) != nil || len(t.Owners) == 0 {
		return schedule.Schedule{}, errDamaged
	}
	var objects []client.Object
	object := func(position int) client.Object { return at(objects, position-1) }
	drawn := map[int][]*corev1.Secret{}
	for _, r := range t.Recipes {
		obj := in.follow(r, object(r.From), drawn)
		if obj == nil || reflect.ValueOf(obj).IsNil() || in.err != nil {
			return schedule.Schedule{}, errors.Join(errForeign, in.err)
		}
		objects = append(objects, obj)
	}
	if t.Shape != in.shape(objects) {
		return schedule.Schedule{}, errForeign
	}
	source := func(position int) *corev1.Secret { return cluster.AsSecret(object(position)) }
	plan := t.Schedule
	plan.Owners, plan.Sources = each(t.Owners, object), each(t.Sources, source)
	plan.Steps = each(t.Steps, func(st tokenStep) schedule.Step {
		st.Step.Object, st.Step.Sources = object(st.Object), each(st.Sources, source)
		return st.Step
	})
	return plan, nil
}

func inflate(text string) ([]byte, error) {
	// A terminal may have wrapped the token.
	packed := strings.NewReader(strings.Join(strings.Fields(text), ""))
	r, err := zlib.NewReaderDict(base64.NewDecoder(base64.RawURLEncoding, packed), dictionary)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// shape is a checksum of the names of objects and of their fields, and of how much the
// manifests offer. It leaves out the values, so that nobody can confirm a guess with it.
func (in *Inputs) shape(objects []client.Object) uint32 {
	sum := crc32.NewIEEE()
	fmt.Fprint(sum, len(in.secrets), each(in.samples, func(s *sample) int { return len(s.edits) }))
	for _, flat := range each(objects, state.Flatten) {
		fmt.Fprint(sum, flat.Kind, flat.Name, slices.Sorted(maps.Keys(flat.Fields)))
	}
	return sum.Sum32()
}

func each[T, U any](all []T, convert func(T) U) (out []U) {
	for _, item := range all {
		out = append(out, convert(item))
	}
	return out
}

// at returns the zero value if there is no such item.
func at[T any](all []T, i int) (item T) {
	if i >= 0 && i < len(all) {
		item = all[i]
	}
	return item
}
