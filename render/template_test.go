package render_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"text/template"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

var (
	offeredKeys    = []string{"user", "password", "tls.crt", "db-password", ".dockercfg", "0"}
	templateValues = policy.Data{
		"user": []byte("app"), "password": []byte("p@ss w+"), "tls.crt": []byte("CRT"), "db-password": []byte("DB"),
		".dockercfg": []byte("CFG"), "0": []byte("{{ .hidden }}"), "hidden": []byte(marker),
	}
)

func fill(text string, values policy.Data) (string, error) {
	parsed, err := render.ParseTemplate(text, offeredKeys...)
	if err != nil {
		return "", err
	}
	out, err := parsed.Render(values)
	return string(out), err
}

func escape(escaper, value string) (string, error) {
	return fill("{{ .password | "+escaper+" }}", policy.Data{"password": []byte(value)})
}

func TestTemplatesAsUsersTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "",
		"no action }} {":                      "no action }} {",
		"{{.user}}:{{.password|urlquery}}@db": "app:p%40ss%20w%2B@db",
		"{{ urlquery .password }}":            "p%40ss%20w%2B",
		"{{ .tls.crt }} {{ .db-password }}":   "CRT DB",
		`{{ index . "tls.crt" | b64enc }}`:    "Q1JU",
		"{{ quote (index . `db-password`) }}": `"DB"`,
		"{{ quote (.user | b64enc) | xml }}":  "&#34;YXBw&#34;",
		"{{ ..dockercfg }}":                   "CFG",
		"{{ .0 }}":                            "{{ .hidden }}",
		"a \r\n{{- .user -}}\r\n\t b":         "aappb",
		"a {{-.user-}} {{.user|quote-}} b":    `aapp"app"b`,
		"a\r\n{{\r\n.user\r\n}}\r\n":          "a\r\napp\r\n",
		`{{ "{{" }} .user {{ "}}" }}`:         "{{ .user }}",
		"{{`{{ .user }}`}}":                   "{{ .user }}",
		`{{ " " }}{{- "a b" | urlquery }}`:    " a%20b",
		"a {{- /* }} .hidden */ -}} b":        "ab",
		`{"a":{"b":{{ .user | toJson }}}}`:    `{"a":{"b":"app"}}`,
		"${{{ .user }}}":                      "${app}",
	} {
		if got, err := fill(text, templateValues); got != want || err != nil {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}

// These bytes are stored in Secrets, so never edit a row.
func TestEscapersKeepTheirBytes(t *testing.T) {
	const value = " a+/~'\"\\<&>=:#!$\t\r\n\x7fé\u2028🔑"
	const quoted = `" a+/~'\"\\<&>=:#!$\t\r\n\u007f\u00e9\u2028🔑"`
	for escaper, want := range map[string]string{
		"urlquery":   "%20a%2B%2F~%27%22%5C%3C%26%3E%3D%3A%23%21%24%09%0D%0A%7F%C3%A9%E2%80%A8%F0%9F%94%91",
		"b64enc":     base64.StdEncoding.EncodeToString([]byte(value)),
		"quote":      quoted,
		"toJson":     quoted,
		"shellquote": "' a+/~'\\''\"\\<&>=:#!$\t\r\n\x7fé\u2028🔑'",
		"properties": `\ a+/~'"\\<&>\=\:\#\!$\t\r\n\u007f\u00e9\u2028\ud83d\udd11`,
		"xml":        ` a+/~&#39;&#34;\&#60;&#38;&#62;=:#!$&#9;&#13;&#10;&#127;&#233;&#8232;&#128273;`,
	} {
		if got, err := escape(escaper, value); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %q", escaper, got, err, want)
		}
	}
}

func TestTemplateMistakesGiveThePositionAndTheCause(t *testing.T) {
	// X stands for text that no error may quote.
	for text, says := range map[string]string{
		"{{ .hidden }}":                     "line 1, column 4: this key is not offered; the keys are .user, .password, .tls.crt",
		"X\r\né {{ .X }}":                   "line 2, column 6: this key is not offered",
		`{{ index . "hidden" }}`:            "column 12: this key is not offered",
		`{{ index . "" }}`:                  "column 12: this key is not offered",
		"{{ . }}":                           "column 4: this key is not offered",
		"{{ .Values.password }}":            "column 4: this key is not offered",
		"{{ X }}":                           "column 4: expected a key with a dot before it",
		"{{}}":                              "column 3: expected a key",
		"{{ urlquery }}":                    "column 13: expected a key",
		`{{ printf "%s" .user }}`:           "the escapers are b64enc, properties, quote, shellquote, toJson, urlquery, xml",
		"{{ call .user }}":                  "column 4: expected a key",
		"{{ .user | X }}":                   "column 12: expected an escaper, one of b64enc",
		"{{ .user | }}":                     "column 12: expected an escaper",
		`{{ .user | quote "X" }}`:           "column 18: expected }}",
		"{{ .user .password }}":             "column 10: expected }}",
		"{{ (.user }}":                      "column 11: expected )",
		"{{ range . }}{{ end }}":            "column 4: a template has no conditions, loops",
		"{{- if .user }}":                   "column 5: a template has no conditions",
		`{{ define "X" }}`:                  "column 4: a template has no conditions",
		"{{ $X := .user }}":                 "column 4: a template has no conditions",
		`{{ index .user "X" }}`:             `column 10: expected the form index . "key"`,
		"{{ index . X }}":                   `column 12: expected the form index . "key"`,
		`{{ "X }}`:                          "column 4: the string is not closed",
		"{{/* X }}":                         "the comment is not closed",
		"a{{X":                              "column 2: this {{ is not closed",
		"{{ .user }":                        "column 1: this {{ is not closed",
		"{{ .user|xml|xml|xml|xml|xml }}":   "column 26: a value can have at most 4 escapers",
		"{{ xml (.user|xml|xml|xml|xml) }}": "column 4: a value can have at most 4 escapers",
		"{{ (((((.user))))) }}":             "column 8: a value can have at most 4",
		strings.Repeat("a", 16<<10+1):       "has 16385 bytes, and the limit is 16384",
	} {
		_, err := render.ParseTemplate(strings.ReplaceAll(text, "X", marker), offeredKeys...)
		wantRefusal(t, err, says)
	}
}

func TestTemplateRefusesValuesThatDoNotFit(t *testing.T) {
	for _, c := range []struct{ text, value, says string }{
		{"\n {{ .user }}", "", `line 2, column 2: the key "user" is offered, but has no value`},
		{"{{ .password | quote }}", "\xff", "the input of quote is not valid UTF-8"},
		{"{{ .password | properties }}", "\xff", "the input of properties is not valid UTF-8"},
		{"{{ .password | xml }}", "\xff", "the input of xml is not valid UTF-8"},
		{"{{ .password | xml }}", "\x01", "XML does not allow"},
		{"{{ .password | xml }}", "\uffff", "XML does not allow"},
		{"{{ .password | shellquote }}", "\x00", "NUL"},
		{"{{ .password }}{{ .password }}", strings.Repeat("a", 128<<10), "column 16: the output passes 256 KiB"},
		{"{{ .password | quote | quote | quote | quote }}", strings.Repeat(`\`, 16<<10), "the output passes 256 KiB"},
		{"{{ .password | urlquery | b64enc }}", strings.Repeat(" ", 2<<20), "the output passes 256 KiB"},
	} {
		_, err := fill(c.text, policy.Data{"password": []byte(marker + c.value)})
		wantRefusal(t, err, c.says)
	}
}

func TestEscapedValuesAreReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.String().Draw(t, "value")
		values := policy.Data{"password": []byte(value)}

		text, _ := fill("x://u:{{ urlquery .password }}@h/{{ urlquery .password }}?p={{ urlquery .password }}", values)
		u, err := url.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if password, _ := u.User.Password(); password != value || u.Path != "/"+value || u.Query().Get("p") != value {
			t.Errorf("the URL is %q", text)
		}

		var decoded string
		if text, _ = escape("quote", value); json.Unmarshal([]byte(text), &decoded) != nil || decoded != value {
			t.Errorf("the JSON is %q", text)
		}

		var element struct {
			Attribute string `xml:"a,attr"`
			Text      string `xml:",chardata"`
		}
		text, err = fill("<e a='{{ xml .password }}'>{{ xml .password }}</e>", values)
		if forbidden := notInXML.MatchString(value); forbidden != (err != nil) {
			t.Errorf("xml returns %v", err)
		} else if !forbidden && (xml.Unmarshal([]byte(text), &element) != nil || element.Attribute != value || element.Text != value) {
			t.Errorf("the XML is %q", text)
		}
	})
}

var notInXML = regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]`)

// fillWithGo is the reference for templates that Go accepts too.
func fillWithGo(text string) (string, error) {
	functions := template.FuncMap{}
	for _, name := range strings.Fields("b64enc properties quote shellquote toJson urlquery xml") {
		functions[name] = func(value string) (string, error) { return escape(name, value) }
	}
	values := map[string]string{}
	for _, key := range offeredKeys {
		values[key] = string(templateValues[key])
	}
	parsed, err := template.New("").Option("missingkey=error").Funcs(functions).Parse(text)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = parsed.Execute(&out, values)
	return out.String(), err
}

func TestTemplateMeansWhatItMeansInGo(t *testing.T) {
	oneOf := func(all ...string) *rapid.Generator[string] { return rapid.SampledFrom(all) }
	space, escaper := oneOf("", " ", "\r\n\t"), oneOf("urlquery", "b64enc", "quote", "shellquote", "properties", "xml")
	rapid.Check(t, func(t *rapid.T) {
		var text string
		for range rapid.IntRange(0, 4).Draw(t, "actions") {
			value := oneOf(".user", ".password", `(index . "tls.crt")`, `"}} \n"`, "`{{\r\n`").Draw(t, "operand")
			for range rapid.IntRange(0, 3).Draw(t, "escapers") {
				if rapid.Bool().Draw(t, "piped") {
					value += space.Draw(t, "space") + "|" + space.Draw(t, "space") + escaper.Draw(t, "escaper")
				} else {
					value = escaper.Draw(t, "escaper") + " (" + value + ")"
				}
			}
			text += oneOf("{{", "{{ ", "{{- ", "{{-\n").Draw(t, "opening") + value + oneOf("}}", " }}", " -}}").Draw(t, "closing")
			text += rapid.StringMatching(`[a}é \r\n\t\f-]{0,4}`).Draw(t, "text")
		}
		want, goErr := fillWithGo(text)
		got, err := fill(text, templateValues)
		if err := errors.Join(err, goErr); err != nil || got != want {
			t.Fatalf("%q gives %q, and %q in Go: %v", text, got, want, err)
		}
	})
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{
		"a {{- .password | urlquery -}} b", `{{ quote (index . "tls.crt") }}`, "{{/* c */}}{{ `{{` }}", "{{ .hidden }}", "{{ range . }}", "{{ ((", "{{{.user}}}",
	} {
		f.Add(seed)
	}
	position := regexp.MustCompile(`^render\.\S+: (line \d+, column \d+: |the template has)`)
	offeredOnly := policy.Data{}
	for _, key := range offeredKeys {
		offeredOnly[key] = templateValues[key]
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := fill(text, templateValues)
		if without, _ := fill(text, offeredOnly); without != got {
			t.Fatalf("a key that is not offered changes %q to %q", without, got)
		}
		if err != nil {
			wantRefusal(t, err)
			if !position.MatchString(err.Error()) {
				t.Fatalf("no position in %q", err)
			}
		} else if want, err := fillWithGo(text); err == nil && got != want {
			t.Fatalf("got %q, and %q from Go", got, want)
		}
	})
}
