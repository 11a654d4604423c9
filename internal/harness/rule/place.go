package rule

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/glob"
	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Place is the object and field where a rule is broken. It omits everything that depends
// on the seed: the owner's name, random names, the user's keys and positions in lists.
type Place struct{ Kind, Name, Field string }

func (p Place) String() string { return strings.TrimSuffix(p.Object()+":"+p.Field, ":") }

// Object returns the kind and the name.
func (p Place) Object() string { return strings.TrimSuffix(p.Kind+"/"+p.Name, "/") }

const ownerName, randomPart, secretPart = "<owner>", "<random>", "<secret>"

func (c *Case) place(p state.Path) Place {
	if prefix, generated := c.Trace.Prefixes[p.ID]; generated && strings.HasPrefix(p.Name, prefix) {
		p.Name = prefix + randomPart
	}
	for _, v := range c.Trace.Values().All {
		if !strings.Contains(p.Name, v.Text) && !strings.Contains(p.Field, v.Text) || guess.PlainWord(v.Text) {
			continue
		}
		key, _ := v.DataKey()
		if (guess.ConfidentialKey(key) || listed(c.Confidential, v.Path)) && !strings.Contains(c.Trace.Values().Inputs, v.Text) {
			p.Name = strings.ReplaceAll(p.Name, v.Text, secretPart)
			p.Field = strings.ReplaceAll(p.Field, v.Text, secretPart)
		}
	}
	if p.Kind == state.Outside {
		key, _ := p.DataKey()
		name, key := splitKey(c.maskPath(key))
		return Place{"outside", c.namePattern(name), key}
	}
	return Place{p.Kind, c.namePattern(p.Name), c.fieldPattern(p)}
}

var randomRun = regexp.MustCompile(randomPart + `([-.]` + randomPart + `)+`)

func maskRandom(text string) string {
	return randomRun.ReplaceAllString(state.Word.ReplaceAllStringFunc(text, func(w string) string {
		if guess.RandomWord(w) {
			return randomPart
		}
		return w
	}), randomPart)
}

// LearnPaths records which words in the outside store's paths differ between two runs of
// one schedule. It identifies each word by the prefix before it.
func (c *Context) LearnPaths(a, b *trace.Trace) {
	var others []string
	for p := range b.Final.Get(state.ID{Kind: state.Outside}).Data() {
		others = append(others, state.Word.FindAllString(p.Field, -1)...)
	}
	for p := range a.Final.Get(state.ID{Kind: state.Outside}).Data() {
		key, _ := p.DataKey()
		for _, at := range state.Word.FindAllStringIndex(key, -1) {
			if !slices.Contains(others, key[at[0]:at[1]]) {
				c.beforeRandom = append(c.beforeRandom, key[:at[0]])
				break
			}
		}
	}
}

func (c *Context) maskPath(path string) string {
	for _, prefix := range c.beforeRandom {
		if result, ok := strings.CutPrefix(path, prefix); ok {
			return prefix + randomPart + strings.TrimPrefix(result, state.Word.FindString(result))
		}
	}
	return path
}

// ofVariant matches what a variant adds to the name of a Secret.
var ofVariant = regexp.MustCompile(schedule.Renamed + `|\.` + schedule.Filler + `n*`)

func (c *Case) namePattern(name string) string {
	mask := func(part string) string { return maskRandom(ofVariant.ReplaceAllString(part, "")) }
	if before, after, found := c.cutOwner(name); found {
		return mask(before) + ownerName + mask(after)
	}
	return mask(name)
}

// keyPattern masks the random parts of a key, and the name of a generated owner. It keeps a
// sample's name, which is constant and may occur by chance in a key such as "db.conf".
func (c *Case) keyPattern(key string) string {
	if c.Samples != nil {
		return maskRandom(strings.ReplaceAll(key, schedule.Renamed, ""))
	}
	return c.namePattern(key)
}

// cutOwner cuts name around the longest owner name that it contains. The owner name may be
// truncated, and may have hyphens in place of its dots.
func (c *Case) cutOwner(name string) (before, after string, found bool) {
	const truncatedFrom = 20
	plain := strings.ReplaceAll(name, ".", "-")
	boundary := func(i int) bool { return i < 0 || i >= len(plain) || !state.Word.MatchString(plain[i:i+1]) }
	longest := 0
	for _, id := range c.Trace.Owners {
		owner := strings.ReplaceAll(id.Name, ".", "-")
		for start := range len(plain) {
			n := 0
			for n < len(owner) && start+n < len(plain) && plain[start+n] == owner[n] {
				n++
			}
			if n > longest && boundary(start-1) && (n == len(owner) && boundary(start+n) || n >= truncatedFrom) {
				before = name[:start]
				after = name[start+n:]
				longest = n
			}
		}
	}
	return before, after, longest > 0
}

var (
	labelKey      = regexp.MustCompile(`^((.*\.)?(labels|matchLabels|nodeSelector|selector))\..*`)
	annotationKey = regexp.MustCompile(`^((?:[^\[]*?\.)?annotations)\.(.*)`)
)

func (c *Case) fieldPattern(p state.Path) string {
	field := p.Field
	if field == state.Exists || field == state.Count {
		return ""
	}
	if _, ok := p.Certificate(); ok {
		return c.keyPattern(field)
	}
	if key, ok := strings.CutPrefix(field, "data."); ok {
		return "data." + c.keyPattern(key)
	}
	if m := annotationKey.FindStringSubmatch(field); m != nil {
		if m[2] == trace.TheirKey || strings.Contains(c.Trace.Values().Inputs, "."+m[2]+"\n") {
			return m[1]
		}
		return m[1] + "." + c.keyPattern(m[2])
	}
	field = labelKey.ReplaceAllString(field, "$1")
	// Treat a list as one place, because adding or removing an item shifts all later items.
	list, result, inList := strings.Cut(field, "[")
	item, inner, _ := strings.Cut(result, "].")
	switch {
	case inList && strings.HasSuffix(list, ".conditions"):
		return list + "[" + item + "]"
	case inList && strings.HasSuffix(list, "ontainers"):
		return list + "." + state.Word.FindString(inner)
	}
	parts := strings.Split(list, ".")
	return strings.Join(parts[:min(len(parts), 4)], ".")
}

// listed reports whether one of the entries names the data key at p.
func listed(entries []string, p state.Path) bool {
	if value, ok := p.Certificate(); ok {
		p = value
	}
	key, ok := p.DataKey()
	if !ok {
		return false
	}
	name := p.Name
	if p.Kind == state.Outside {
		name, key = splitKey(key)
	}
	return slices.ContainsFunc(entries, func(entry string) bool {
		wantName, wantKey := splitKey(strings.ReplaceAll(entry, ownerName, "*"))
		return glob.Match(wantKey, key) && (wantName == "" || glob.Match(wantName, name))
	})
}

func splitKey(s string) (name, key string) {
	name, key = path.Split(s)
	return strings.TrimSuffix(name, "/"), key
}

// isConfidential reports whether the key at p is named or declared as one with a secret value.
func (s *Settings) isConfidential(p state.Path) bool {
	key, _ := p.DataKey()
	return listed(s.Confidential, p) || guess.Password(key) && !listed(s.Public, p)
}
