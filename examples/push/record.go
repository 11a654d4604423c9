package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
)

const (
	// recordKey is the key that holds the record, next to the values, so that one
	// check-and-set write stores both. A status or Vault's custom metadata would need a second
	// write.
	recordKey    = "_push_record"
	recordFormat = 1
)

// A record stores what each Push has written at one path. It identifies a Push by name, so a
// restored or recreated Push continues where the original stopped.
type record struct {
	Format int    `json:"format"`
	Salt   string `json:"salt"`
	// States holds the state of each Push, by name.
	States map[string]policy.State `json:"states"`
	// Authors holds, for each key, the Push that last wrote it.
	Authors map[string]author `json:"authors"`
}

type author struct {
	Push string `json:"push"`
	// Digest shows whether someone has overwritten the value since.
	Digest string `json:"digest"`
}

// splitRecord separates a store's content into the values and the record.
func splitRecord(content policy.Data) (policy.Data, *record, error) {
	text, ok := content[recordKey]
	if !ok {
		return content, &record{recordFormat, rand.Text(), map[string]policy.State{}, map[string]author{}}, nil
	}
	rec := &record{}
	// The parser's error is dropped, since it can quote its input.
	if json.Unmarshal(text, rec) != nil || rec.Format != recordFormat || rec.Salt == "" || rec.States == nil || rec.Authors == nil {
		return nil, nil, outcome.PreconditionsNotMet(fmt.Errorf("key %q is damaged or of a newer format; restore it, or remove it", recordKey))
	}
	values := maps.Clone(content)
	delete(values, recordKey)
	return values, rec, nil
}

// join is the reverse of splitRecord. A record that lists no Push is left out.
func (r *record) join(values policy.Data) (policy.Data, error) {
	content := policy.Data{}
	maps.Copy(content, values)
	if len(r.States) == 0 {
		return content, nil
	}
	var err error
	content[recordKey], err = json.Marshal(r)
	return content, err
}

// stored returns what policy.Decide needs for one Push. It recomputes Found and Keep on each
// call, so that a change to either needs no new version in the store. A value belongs to the
// Push only while it is still the value that the Push wrote, and only the current update
// policy decides whether it may be removed.
func (r *record) stored(push string, values policy.Data, update policy.Update) policy.Stored {
	state := policy.State{}
	for key, s := range r.States[push] {
		s.Found = r.Authors[key] != r.author(push, key, values)
		s.Keep = update == policy.None
		state[key] = s
	}
	return policy.Stored{Data: values, State: state, Salt: []byte(r.Salt)}
}

// recordDecision updates the record for a decision that is about to be written.
func (r *record) recordDecision(push string, d policy.Decision) {
	r.States[push] = d.State
	if len(d.State) == 0 {
		delete(r.States, push)
	}
	for _, v := range d.Verdicts {
		if v.Action.Writes() {
			r.Authors[v.Key] = r.author(push, v.Key, d.Data)
		}
	}
	maps.DeleteFunc(r.Authors, func(key string, a author) bool {
		_, listed := r.States[a.Push][key]
		return !listed
	})
}

func (r *record) author(push, key string, values policy.Data) author {
	return author{push, digest.Keyed([]byte(r.Salt), policy.Data{key: values[key]}).String()}
}
