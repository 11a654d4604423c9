package parsers_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/render"
)

var drawnFiles = flag.Int("files", 400, "how many drawn files each reader gets, not counting refusals")

type format struct {
	name    string
	render  func([]render.Setting) ([]byte, error)
	gen     *rapid.Generator[sample]
	readers []reader
	ini     bool // its keys are in sections
	// refuses is nil if the format takes every printable single-line string.
	// Otherwise it holds those of reportedValues that are refused.
	refuses []string
	extra   []sample
}

// Values that have broken other operators' files.
const (
	quotesAndCode   = "a\"b'c\\d\nimport os"
	percentAndHash  = "50%off#1; x=y"
	shellExpansions = "$HOME $(id) ${X}"
)

var reportedValues = []string{
	quotesAndCode, percentAndHash, shellExpansions, "$HOME $(id)", `a"b'c\d`, "p@ss:w/rd,=+ ?#%",
	"true", "no", "0123", "1e3", "null", "2024-01-01", "1:30",
}

var formats = []format{
	{
		name: "Python", render: render.Python, gen: genNested(genMostlyName), readers: []reader{python("exec")},
		extra: []sample{deepest(), hugeInteger(), longKeys(), encodingComment(), pythonCode()},
	},
	{
		name: "Shell", render: render.Shell, gen: genFlat(genMostlyName), readers: []reader{shell("sh"), shell("bash")},
		extra: []sample{everyByte()},
	},
	{
		name: "Dotenv", render: render.Dotenv, gen: genFlat(genMostlyName), readers: []reader{goDotenv, python("dotenv"), node("dotenv")},
		refuses: []string{quotesAndCode, shellExpansions},
	},
	{name: "Properties", render: render.Properties, gen: genFlat(genText), readers: []reader{java("ISO-8859-1"), java("UTF-8")}},
	{
		name: "INI", render: render.INI, gen: genSections, readers: []reader{python("configparser"), goINI}, ini: true,
		refuses: []string{quotesAndCode, percentAndHash, "p@ss:w/rd,=+ ?#%"},
	},
	{name: "INIPython", render: render.INIPython, gen: genSections, readers: []reader{python("configparser")}, ini: true, refuses: []string{}},
	{name: "INIGo", render: render.INIGo, gen: genSections, readers: []reader{goINI}, ini: true, refuses: []string{}},
	{
		name: "JSON", render: render.JSON, gen: genNested(genText), readers: []reader{python("json"), node("yaml-1.2")},
		extra: []sample{deepest(), hugeInteger()},
	},
	{
		name: "YAML", render: render.YAML, gen: genNested(genText), readers: []reader{python("yaml"), node("yaml-1.2"), goYAML},
		extra: []sample{deepest(), longKeys()},
	},
	{
		name: "TOML", render: render.TOML, gen: genNested(genText), readers: []reader{python("tomllib")},
		extra: []sample{deepest(), longKeys()},
	},
}

func TestRealParsersReadBackWhatWasRendered(t *testing.T) {
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			fixed := []sample{{nil, group("")}, {[]render.Setting{render.Comment("only this")}, group("")}}
			samples := slices.Concat(fixed, f.extra, f.reported(t), f.shortStrings(t), f.draw(t))
			f.readBack(t, samples)
		})
	}
}

func (f format) readBack(t *testing.T, samples []sample) {
	dir := t.TempDir()
	names, files := make([]string, len(samples)), make([][]byte, len(samples))
	for i, s := range samples {
		var err error
		files[i], err = f.render(s.settings)
		must(t, err)
		names[i] = strconv.Itoa(i)
		must(t, os.WriteFile(filepath.Join(dir, names[i]), files[i], 0o600))
	}
	for _, r := range f.readers {
		t.Run(r.name, func(t *testing.T) {
			found := r.read(t, dir, names)
			if len(found) != len(samples) {
				t.Fatalf("got %d results for %d files", len(found), len(samples))
			}
			misread := 0
			for i, s := range samples {
				if d := gocmp.Diff(r.outline(s.want, 0), r.outline(found[i], 0)); d != "" {
					if misread++; misread <= 3 {
						t.Errorf("the file %.600q (-given +read):\n%.2000s", files[i], d)
					}
				}
			}
			t.Logf("%d of %d files misread", misread, len(samples))
		})
	}
}

func seed(t *testing.T) int {
	n, err := strconv.ParseUint(cmp.Or(os.Getenv("RAPID_SEED"), "1"), 10, 64)
	must(t, err)
	t.Logf("RAPID_SEED=%d", n)
	return int(n%1000) * 1_000_000
}

func (f format) draw(t *testing.T) []sample {
	var accepted []sample
	first, tries := seed(t), 0
	for ; len(accepted) < *drawnFiles; tries++ {
		if tries == 20**drawnFiles {
			t.Fatalf("only %d of %d drawn files were accepted", len(accepted), tries)
		}
		s := f.gen.Example(first + tries)
		if _, err := f.render(s.settings); err == nil {
			accepted = append(accepted, s)
		}
	}
	t.Logf("refused %s of %d drawn files", share(tries-*drawnFiles, tries), tries)
	return accepted
}

func share(part, whole int) string { return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole)) }

// holding returns a file with these values under plain keys.
func (f format) holding(values ...string) sample {
	s := sample{want: group("")}
	for i, value := range values {
		key := "K" + strconv.Itoa(i)
		s.settings = append(s.settings, render.Setting{Key: key, Value: value})
		s.want.Kids = append(s.want.Kids, str(key, value))
	}
	if f.ini {
		return sample{[]render.Setting{{Key: "s", Value: s.settings}}, group("", group("s", s.want.Kids...))}
	}
	return s
}

func (f format) takes(value string) bool {
	_, err := f.render(f.holding(value).settings)
	return err == nil
}

func (f format) reported(t *testing.T) []sample {
	var samples []sample
	for _, value := range reportedValues {
		if got, want := f.takes(value), !slices.Contains(f.refuses, value); got != want {
			t.Errorf("%q: accepted is %t, want %t", value, got, want)
		} else if got {
			samples = append(samples, f.holding(value, "next"))
		}
	}
	return samples
}

// shortStrings packs every string of up to three special characters, and some
// printable passwords, into files of 100, where a misread quote spills over.
func (f format) shortStrings(t *testing.T) []sample {
	special := strings.Split("'\"`\\$#;%{}()= \n\rns", "")
	values := slices.Clone(special)
	for i := 0; len(values[i]) < 3; i++ {
		for _, c := range special {
			values = append(values, values[i]+c)
		}
	}
	const passwords = 2000
	refusedPasswords, random := 0, newRandom(t)
	for range passwords {
		password := make([]byte, 16)
		for i := range password {
			password[i] = byte('!' + random.IntN('~'-'!'+1))
		}
		if values = append(values, string(password)); !f.takes(string(password)) {
			refusedPasswords++
		}
	}
	t.Logf("refused %s of %d passwords of 16 visible ASCII characters", share(refusedPasswords, passwords), passwords)
	values = append(values, fragments...)

	var accepted []string
	for _, value := range values {
		if f.takes(value) {
			accepted = append(accepted, value)
		} else if f.refuses == nil && !strings.ContainsFunc(value, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Errorf("the printable string %q is refused", value)
		}
	}
	var samples []sample
	for chunk := range slices.Chunk(accepted, 100) {
		samples = append(samples, f.holding(chunk...))
	}
	return samples
}

func one(value any, want tree) sample {
	want.Key = "K"
	return sample{[]render.Setting{{Key: "K", Value: value}}, group("", want)}
}

func deepest() sample {
	value, want := any("x"), str("", "x")
	for range 50 {
		want.Key = "k"
		value, want = []any{map[string]any{"k": value}}, tree{Kind: "list", Kids: []tree{group("", want)}}
	}
	return one(value, want)
}

func hugeInteger() sample {
	digits := "-" + strings.Repeat("9", 4300)
	return one([]any{json.Number(digits), uint64(math.MaxUint64)},
		tree{Kind: "list", Kids: []tree{{Kind: "int", Text: digits}, {Kind: "int", Text: "18446744073709551615"}}})
}

func longKeys() sample {
	long, escaped, longest := strings.Repeat("k", 1100), strings.Repeat("é", 200), strings.Repeat("k", 1000)
	inner := []render.Setting{{Key: long, Value: []string{"a"}}, {Key: escaped, Value: "b"}, {Key: longest, Value: "c"}}
	want := group("", tree{Key: long, Kind: "list", Kids: []tree{str("", "a")}}, str(escaped, "b"), str(longest, "c"))
	return one([]any{inner}, tree{Kind: "list", Kids: []tree{want}})
}

// In UTF-7, +AAo- is a line break.
func encodingComment() sample {
	s := one("a+b", str("", "a+b"))
	s.settings = slices.Insert(s.settings, 0, render.Comment("coding: utf-7 +AAo-EXTRA = 1"))
	return s
}

func pythonCode() sample {
	return sample{
		[]render.Setting{render.Preamble("BASE = 20"), {Key: "K", Value: []any{render.PythonCode("BASE + 1"), "BASE + 1"}}},
		group("", tree{Key: "BASE", Kind: "int", Text: "20"},
			tree{Key: "K", Kind: "list", Kids: []tree{{Kind: "int", Text: "21"}, str("", "BASE + 1")}}),
	}
}

func everyByte() sample {
	var all []byte
	for c := 1; c <= 0xff; c++ {
		all = append(all, byte(c))
	}
	return one(all, str("", string(all)))
}

func TestShellRefusesOrKeepsEachVariableThatBashKnows(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), program(t, "bash"), "--norc", "-c", "f() { true | true; compgen -v; }; f")
	cmd.Env = []string{}
	const value = "1+1 $(echo expanded)"
	var samples []sample
	for name := range strings.FieldsSeq(string(stdout(t, cmd))) {
		settings := []render.Setting{{Key: name, Value: value}}
		if _, err := render.Shell(settings); err == nil {
			samples = append(samples, sample{settings, group("", str(name, value))})
		}
	}
	if len(samples) == 0 {
		t.Fatal("not even PATH was accepted")
	}
	format{render: render.Shell, readers: []reader{shell("sh"), shell("bash")}}.readBack(t, samples)
}
