package parsers_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

// templated returns a renderer that writes a line for each setting, through a user's template.
func templated(opening, line, separator, closing string) func([]render.Setting) ([]byte, error) {
	return func(settings []render.Setting) ([]byte, error) {
		var keys, lines []string
		values := policy.Data{}
		for _, s := range settings {
			keys, lines = append(keys, s.Key), append(lines, fmt.Sprintf(line, s.Key))
			values[s.Key] = []byte(s.Value.(string))
		}
		template, err := render.ParseTemplate(opening+strings.Join(lines, separator)+closing, keys...)
		if err != nil {
			return nil, err
		}
		return template.Render(values)
	}
}

func TestRealParsersReadBackEscapedValues(t *testing.T) {
	for _, f := range []format{
		{name: "JSON", render: templated("{", `"%[1]s": {{ .%[1]s | toJson }}`, ",", "}"), readers: []reader{python("json")}},
		{name: "YAML", render: templated("", "%[1]s: {{ .%[1]s | quote }}", "\n", "\n"), readers: []reader{python("yaml"), node("yaml-1.2"), goYAML}},
		{name: "TOML", render: templated("", "%[1]s = {{ .%[1]s | quote }}", "\n", "\n"), readers: []reader{python("tomllib")}},
		{name: "shell", render: templated("", "export %[1]s={{ .%[1]s | shellquote }}", "\n", "\n"), readers: []reader{shell("sh"), shell("bash")}},
		{name: "properties", render: templated("", "%[1]s {{ .%[1]s | properties }}", "\n", "\n"), readers: []reader{java("ISO-8859-1")}},
		{name: "XML attribute", render: templated("<r>", "<%[1]s v='{{ .%[1]s | xml }}'/>", "", "</r>"), readers: []reader{python("xml")}},
		{name: "XML text", render: templated("<r>", "<%[1]s>{{ .%[1]s | xml }}</%[1]s>", "", "</r>"), readers: []reader{python("xml")}},
	} {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			f.readBack(t, slices.Concat(f.reported(t), f.shortStrings(t)))
		})
	}
}
