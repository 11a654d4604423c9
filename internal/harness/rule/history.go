package rule

import (
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A history holds the current and past values of each key in Secrets, ConfigMaps and the
// outside store.
type history struct {
	now      map[state.Path]string
	replaced []superseded
}

// A superseded is a past value of a key. beside holds all values that were stored just
// before it was replaced or removed.
type superseded struct {
	state.Path
	text   string
	beside map[state.Path]string
}

func historyOf(t *trace.Trace) history {
	h := history{now: map[state.Path]string{}}
	for _, w := range trace.Writes(t.Until(trace.Ending)) {
		var before map[state.Path]string
		supersede := func(p state.Path) {
			if text := h.now[p]; len(text) >= trace.ShortestValue {
				if before == nil {
					before = maps.Clone(h.now)
				}
				h.replaced = append(h.replaced, superseded{p, text, before})
			}
			delete(h.now, p)
		}
		for _, d := range w.Diff {
			supersede(d.Path)
		}
		for _, d := range w.Diff {
			if _, secret := d.DataKey(); d.InB && (secret || d.Kind == "ConfigMap" && d.InData()) {
				h.now[d.Path] = d.B
			}
		}
		if w.Gone {
			for _, p := range h.keysOf(w.ID) {
				supersede(p)
			}
		}
	}
	return h
}

func (h history) keysOf(id state.ID) (keys []state.Path) {
	for p := range h.now {
		if p.ID == id {
			keys = append(keys, p)
		}
	}
	slices.SortFunc(keys, func(a, b state.Path) int { return strings.Compare(a.Field, b.Field) })
	return keys
}

// holds reports whether any value of an object satisfies f.
func (h history) holds(id state.ID, f func(text string) bool) bool {
	return slices.ContainsFunc(h.keysOf(id), func(p state.Path) bool { return f(h.now[p]) })
}
