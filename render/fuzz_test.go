package render_test

import (
	"encoding/json"
	"net/url"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/secretkit/secretkit/render"
)

// These targets check the escapers against the standard library. Those that
// need an outside reader are in test/parsers.

func addSeeds(f *testing.F) {
	for _, text := range []string{"", "a\"b'c\\d\nimport os", "50%off#1; x=y", "$HOME $(id) ${X}", " p@ss:w/rd,=+ ?#%*", "é🔑\u2028\r\x7f", "\x00", "\xff"} {
		f.Add(text)
	}
}

// wantRefusedIf reports whether there is a file to go on with.
func wantRefusedIf(t *testing.T, want bool, text string, err error) bool {
	t.Helper()
	if len(text) > 1<<14 {
		t.Skip("the size limit has its own test")
	}
	if (err != nil) != want {
		t.Fatalf("%q: got the error %v, want one: %t", text, err, want)
	}
	return err == nil
}

// Go's string literals have all the escapes that these formats are given.
func FuzzQuotedString(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range []renderer{render.Python, render.YAML, render.TOML} {
			file, err := format(just(text))
			if !wantRefusedIf(t, !utf8.ValidString(text), text, err) {
				continue
			}
			if got, err := strconv.Unquote(strings.TrimSuffix(strings.TrimLeft(string(file), "K=: "), "\n")); err != nil || got != text {
				t.Fatalf("%q reads as %q, %v; want %q", file, got, err, text)
			}
		}
	})
}

func FuzzJSON(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := render.JSON(just(map[string]string{text: text}))
		if !wantRefusedIf(t, !utf8.ValidString(text), text, err) {
			return
		}
		var got map[string]map[string]string
		if err := json.Unmarshal(file, &got); err != nil || !reflect.DeepEqual(got["K"], map[string]string{text: text}) {
			t.Fatalf("%q reads as %q, %v", file, got, err)
		}
	})
}

func FuzzJSONInputKeepsItsMeaning(f *testing.F) {
	for _, raw := range []string{`{"a":[1,2.5e3,null,true,"\ud83d\udd11"]}`, `"\ud83d"`, `[1,]`, `{"a"}`, `]`, `[}`, `{"a":1]`, `1 2`} {
		f.Add([]byte(raw))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		file, err := render.JSON(just(json.RawMessage(raw)))
		if err != nil || len(raw) == 0 {
			return
		}
		if !json.Valid(raw) {
			t.Fatalf("the invalid %q was accepted", raw)
		}
		var want, got struct{ K any }
		wantErr, gotErr := json.Unmarshal(raw, &want.K), json.Unmarshal(file, &got)
		if (wantErr == nil) != (gotErr == nil) || wantErr == nil && !reflect.DeepEqual(want, got) {
			t.Fatalf("%q became %q", raw, file)
		}
	})
}

var (
	commentLines = regexp.MustCompile(`^(#( [ -~]+)?\n)+$`)
	encodingLine = regexp.MustCompile(`coding[:=]`)
	shellWord    = regexp.MustCompile(`^export K=('[^']*'(?:\\''[^']*')*)\n$`)
	shellPart    = regexp.MustCompile(`'([^']*)'|\\(')`)
	property     = regexp.MustCompile(`^((?:\\[ -~]|[^\\ =:#!\n])+)=((?:\\[ -~]|[^\\ \n])(?:\\[ -~]|[^\\\n])*)\n$`)
	libpqPairs   = regexp.MustCompile(`(?s)^host='db' user='app' password='((?:\\[\\']|[^\\'])+)'$`)
	pgpassLine   = regexp.MustCompile(`^db:\*:\*:app:((?:\\[\\:]|[^\\:\r\n])+)\n$`)
	backslashed  = regexp.MustCompile(`\\(.)`)
)

func FuzzCommentStaysAComment(f *testing.F) {
	addSeeds(f)
	f.Add("coding=utf-7")
	f.Add("\x1coding=utf-7")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := render.Python(settings{render.Comment(text)})
		if wantRefusedIf(t, false, text, err) && (!commentLines.Match(file) || encodingLine.Match(file)) {
			t.Fatalf("%q became %q", text, file)
		}
	})
}

func FuzzShell(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := render.Shell(just(text))
		if !wantRefusedIf(t, strings.Contains(text, "\x00"), text, err) {
			return
		}
		match := shellWord.FindSubmatch(file)
		if match == nil {
			t.Fatalf("%q is not one quoted word", file)
		}
		if got := shellPart.ReplaceAll(match[1], []byte("$1$2")); string(got) != text {
			t.Fatalf("%q reads as %q, want %q", file, got, text)
		}
	})
}

func FuzzProperties(f *testing.F) {
	addSeeds(f)
	// What is left of Java's escapes is JSON's.
	toJSON := strings.NewReplacer(`\\`, `\\`, `\ `, " ", `\=`, "=", `\:`, ":", `\#`, "#", `\!`, "!", `"`, `\"`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := render.Properties(settings{{Key: text, Value: text}})
		if !wantRefusedIf(t, text == "" || !utf8.ValidString(text), text, err) {
			return
		}
		match := property.FindStringSubmatch(string(file))
		if match == nil {
			t.Fatalf("%q is not one property", file)
		}
		for _, part := range match[1:] {
			var got string
			if err := json.Unmarshal([]byte(`"`+toJSON.Replace(part)+`"`), &got); err != nil || got != text {
				t.Fatalf("%q reads as %q, %v; want %q", file, got, err, text)
			}
		}
	})
}

func FuzzURI(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		uri, err := render.URI(render.Connection{Scheme: "x", Host: "::1", Port: 1, User: text, Password: text, Database: text, Params: just(text)})
		if !wantRefusedIf(t, strings.Contains(text, "\x00"), text, err) {
			return
		}
		u, err := url.Parse(string(uri))
		if err != nil {
			t.Fatal(err)
		}
		password, _ := u.User.Password()
		got := []string{u.Host, u.User.Username(), password, u.Path, u.Query().Get("K"), u.Fragment}
		if want := []string{"[::1]:1", text, text, "/" + text, text, ""}; !reflect.DeepEqual(got, want) {
			t.Fatalf("%s reads as %q, want %q", uri, got, want)
		}
	})
}

func FuzzPostgresPassword(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, text string) {
		c := render.Connection{Host: "db", User: "app", Password: text + "x"}
		check := func(form *regexp.Regexp, file []byte) {
			if match := form.FindStringSubmatch(string(file)); match == nil || backslashed.ReplaceAllString(match[1], "$1") != c.Password {
				t.Fatalf("%q does not hold %q", file, c.Password)
			}
		}
		if file, err := render.Libpq(c); wantRefusedIf(t, strings.Contains(text, "\x00"), text, err) {
			check(libpqPairs, file)
		}
		if file, err := render.PGPass(c); wantRefusedIf(t, strings.ContainsAny(text, "\x00\r\n"), text, err) {
			check(pgpassLine, file)
		}
	})
}
