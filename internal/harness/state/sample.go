package state

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"
)

// The masks that appear in a View. In addition, each random value of a Secret is replaced
// everywhere by its Secret's name and key, in the same brackets.
const (
	Random = "‹random›"
	Time   = "‹time›"
)

// Count is the only field kept for objects whose names are equal after masking. Its value
// is the number of such objects.
const Count = "count"

// minValue is the minimum length at which a value does not occur in others by chance.
const minValue = 8

var (
	pemBlock  = regexp.MustCompile(`(?s)-----BEGIN [A-Z0-9 ]+-----.*?-----END [A-Z0-9 ]+-----`)
	timestamp = regexp.MustCompile(`\b20\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| ?[+-]\d\d:?\d\d)?)?|\b[12]\d{9}(\d{3}){0,3}\b`)
	// otherTime matches the layouts of package time that name the month, and compact
	// layouts.
	otherTime = regexp.MustCompile(`^((\w{3}, )?\d\d \w{3} 20\d\d \d\d:\d\d:\d\d \S+|\w{3} \w{3} +\d+ \d\d:\d\d:\d\d (\S+ )?20\d\d|20\d\d[01]\d[0-3]\d[-T]?[0-2]\d[0-5]\d[0-5]\dZ?)$`)
	mask      = regexp.MustCompile(`‹[^›]*›`)
	setting   = regexp.MustCompile(`^\s*"?[A-Za-z_][\w.-]*"?\s*[=:]`)
)

// A View is one run's State with its random parts masked.
type View map[Path]string

// A Sample is several runs, masked by comparison with each other.
type Sample struct {
	Views []View

	// places has, for each run, the places where something was masked. A place contains no
	// object name, so it means the same in other samples.
	places   []sets.Set[string]
	shuffled []Path
	// unmask puts a run's values back in place of their names.
	unmask []*strings.Replacer
}

// NewSample masks the parts of each state that almost no other state has. It needs at least
// two states.
func NewSample(states ...State) Sample {
	var s Sample
	raw := make([]View, len(states))
	words := nameWords(states)
	for i, st := range states {
		s.places = append(s.places, sets.New[string]())
		raw[i] = s.rename(i, st, words, len(states))
		view := make(View, len(raw[i]))
		for p, v := range raw[i] {
			view[p] = normalize(v)
		}
		s.Views = append(s.Views, view)
	}
	s.nameValues(raw)
	s.sortBundles(raw)
	s.maskLines()
	return s
}

func splitName(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '-' || r == '.' })
}

// nameWords counts the states in which each word of a name occurs.
func nameWords(states []State) map[string]int {
	counts := map[string]int{}
	for _, st := range states {
		var words []string
		for _, obj := range st {
			words = append(words, splitName(obj.Name)...)
			if obj.Kind == Outside {
				words = append(words, Word.FindAllString(strings.Join(slices.Collect(maps.Keys(obj.Fields)), " "), -1)...)
			}
		}
		for word := range sets.New(words...) {
			counts[word]++
		}
	}
	return counts
}

// Word matches one word of a name.
var Word = regexp.MustCompile(`[[:alnum:]]+`)

func maskWords(text string, words map[string]int, runs int) string {
	return Word.ReplaceAllStringFunc(text, func(word string) string {
		if words[word]*2 <= runs {
			return "*"
		}
		return word
	})
}

// rename replaces each word of an object's name that most runs lack with *. It does so in
// the name itself and wherever another object refers to it.
func (s *Sample) rename(run int, st State, words map[string]int, runs int) View {
	ids := make([]ID, len(st))
	count := map[ID]int{}
	var renames []string
	for i, obj := range st {
		ids[i] = obj.ID
		parts := splitName(obj.Name)
		for j, word := range parts {
			if words[word]*2 <= runs {
				parts[j] = "*"
			}
		}
		if slices.Contains(parts, "*") {
			ids[i].Name = strings.Join(parts, "-")
			renames = append(renames, obj.Name, ids[i].Name)
			s.places[run].Insert(obj.Kind + " name")
		}
		count[ids[i]]++
	}
	replacer := strings.NewReplacer(renames...)
	// If two paths are equal after masking, they cannot be told apart and both are dropped.
	view, shared := View{}, map[string]bool{}
	for i, obj := range st {
		if n := count[ids[i]]; n > 1 {
			view[Path{ids[i], Count}] = strconv.Itoa(n)
			continue
		}
		for field, value := range obj.Fields {
			if obj.Kind == Outside {
				field = maskWords(field, words, runs)
				if strings.Contains(field, "*") {
					s.places[run].Insert(Outside + " name")
				}
				if _, twice := view[Path{ids[i], field}]; twice || shared[field] {
					shared[field] = true
					delete(view, Path{ids[i], field})
					continue
				}
			}
			if len(renames) > 0 {
				value = replacer.Replace(value)
			}
			view[Path{ids[i], field}] = value
		}
	}
	return view
}

// normalize masks times, and reduces binary data and each PEM block to one line. Otherwise
// some lines of a certificate would repeat by chance.
func normalize(value string) string {
	if !utf8.ValidString(value) {
		return hex.EncodeToString([]byte(value))
	}
	if strings.Contains(value, "-----BEGIN ") {
		value = pemBlock.ReplaceAllStringFunc(value, func(block string) string {
			sum := sha256.Sum256([]byte(strings.Join(strings.Fields(block), "")))
			return "pem" + hex.EncodeToString(sum[:16])
		})
	}
	if len(value) >= len("2006-01-02") && strings.ContainsAny(value, "12") {
		value = timestamp.ReplaceAllString(value, Time)
	}
	return value
}

// nameValues replaces each random value of a Secret with its name, everywhere. A file that
// contains a password can then be compared, and a copy of the password can be distinguished
// from another password. Short values are replaced first, because long ones may contain
// them.
func (s *Sample) nameValues(raw []View) {
	before := make([]View, len(raw))
	for i, view := range s.Views {
		before[i] = maps.Clone(view)
	}
	for i, view := range s.Views {
		var paths []Path
		for p := range view {
			if _, ok := p.DataKey(); ok {
				paths = append(paths, p)
			}
		}
		slices.SortFunc(paths, func(a, b Path) int {
			return cmp.Or(cmp.Compare(len(raw[i][a]), len(raw[i][b])), Path.Compare(a, b))
		})
		var named []string
		for _, p := range paths {
			value := strings.TrimSuffix(view[p], "\n")
			if len(value) < minValue || strings.ContainsAny(value, "\n‹") || !unique(before, i, p) || anagrams(before, p) {
				continue
			}
			s.places[i].Insert(p.Kind + " " + p.Field)
			key, _ := p.DataKey()
			name := "‹" + strings.TrimPrefix(p.Name+"/"+key, "/") + "›"
			named = append(named, name, value)
			forms := slices.Concat(Forms(raw[i][p])[1:], []string{value})
			for q, text := range view {
				if len(text) < minValue {
					continue
				}
				for _, form := range forms {
					text = strings.ReplaceAll(text, form, name)
				}
				view[q] = text
			}
		}
		s.unmask = append(s.unmask, strings.NewReplacer(named...))
	}
}

func unique(views []View, run int, p Path) bool {
	for i, view := range views {
		if i != run && view[p] == views[run][p] {
			return false
		}
	}
	return true
}

// maskLines masks each line that occurs in so few runs of a field that it may be random.
func (s *Sample) maskLines() {
	for _, p := range s.paths() {
		if _, _, ok := s.Constant(p); ok {
			continue
		}
		if anagrams(s.Views, p) && s.Views[0][p] != "" {
			s.shuffled = append(s.shuffled, p)
			continue
		}
		runs := map[string]int{}
		for _, view := range s.Views {
			if value, ok := view[p]; ok {
				for _, line := range slices.Compact(slices.Sorted(strings.SplitSeq(value, "\n"))) {
					runs[line]++
				}
			}
		}
		for i, view := range s.Views {
			value, ok := view[p]
			if !ok {
				continue
			}
			lines := strings.Split(value, "\n")
			for j, line := range lines {
				if runs[line] <= byChance(len(s.Views)) {
					place := p.Kind + " " + p.Field
					if len(lines) > 1 {
						place += " " + SettingName(line)
					}
					s.places[i].Insert(place)
					lines[j] = Random
				}
			}
			view[p] = strings.Join(slices.CompactFunc(lines, func(a, b string) bool { return a == Random && b == Random }), "\n")
		}
	}
}

// SettingName returns the start of a line such as "NAME = value", up to the
// value, or "" for any other line.
func SettingName(line string) string { return setting.FindString(line) }

// WithoutRandom drops the empty lines of value and those that consist of one mask. It
// replaces every other mask with [Random].
func WithoutRandom(value string) string {
	lines := strings.Split(mask.ReplaceAllString(value, Random), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == Random || line == "" }), "\n")
}

// IsTime reports whether text is a date or a Unix time, and nothing else.
func IsTime(text string) bool {
	text = strings.TrimSpace(text)
	text, _, _ = strings.Cut(text, " m=+") // the monotonic clock reading of time.Time.String
	return normalize(strings.TrimSuffix(text, " UTC")) == Time || otherTime.MatchString(text)
}

// MaskTimes returns text with its times masked.
func MaskTimes(text string) string { return timestamp.ReplaceAllString(text, Time) }

// IsMask reports whether text is one mask and nothing else.
func IsMask(text string) bool { return text != "" && mask.FindString(text) == text }

func (s Sample) paths() []Path {
	all := View{}
	for _, view := range s.Views {
		maps.Copy(all, view)
	}
	return slices.SortedFunc(maps.Keys(all), Path.Compare)
}
