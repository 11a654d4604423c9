package content_test

import (
	"encoding/json"
	"html"
	"net/url"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/content"
)

func TestMisread(t *testing.T) {
	for name, tc := range map[string]struct{ key, text, end, want string }{
		"a slash in a URI":                  {"uri", "postgres://app:PW@db/shop", "/x", "a URI"},
		"a harmless character in a URI":     {"uri", "postgres://app:PW@db/shop", "!x", ""},
		"a final line break in a URI":       {"uri", "postgres://app:PW@db/shop", "\n", "a URI"},
		"a list of hosts":                   {"uri", "mongodb://app:PW@a:1,b:2/shop", "#x", "a URI"},
		"an ampersand in JDBC":              {"url", "jdbc:postgresql://db/shop?password=PW&ssl=true", "&x", "a URI"},
		"a query's escapes in the login":    {"uri", "redis://:Pw7k4711Q+x@db", " x", "a URI"},
		"escaped twice":                     {"uri", "redis://:Pw7k4711Q%2540x@db", "@x", "a URI"},
		"a URI in a file of any format":     {"app.conf", "[db]\nurl = mysql://app:PW@db\n", "?x", "a URI"},
		"a URI in JSON":                     {"config", `{"url":"amqp://app:PW@db"}`, "/x", "a URI"},
		"a quote in JSON":                   {"config", `{"password":"PW"}`, `"x`, "JSON"},
		"a backslash in JSON":               {"app.json", `{"password":"PW"}`, `\n`, "JSON"},
		"a comment in YAML":                 {"app.yaml", "password: PW\n", " #x", "YAML"},
		"an ampersand in XML":               {"app.xml", "<password>PW</password>", "&x", "XML"},
		"a backslash in properties":         {"app.properties", "password=PW\n", `\x`, "Java properties"},
		"a quote in Python":                 {"settings.py", "PASSWORD = 'PW'\n", "'x", "a quoted string"},
		"a final line break inside a line":  {"my.cnf", `auth="root:PW"`, "\n", "lines of settings"},
		"a final line break in long quotes": {"app.toml", `password = """PW"""`, "\n", ""},
		"a final line break at its end":     {"my.cnf", "password=PW\n", "\n", ""},
		"a quote in INI":                    {"my.cnf", `password = "PW"`, `"x`, ""},
		"a format that is not certain":      {"app.conf", "password: PW\n", " #x", ""},
		"SQL Server's own syntax":           {"url", "jdbc:sqlserver://db;password=PW;encrypt=true", "/x", ""},
		"a template that is no YAML yet":    {"app.yaml", "{{ if .A }}\npassword: PW\n{{ end }}: [", " #x", ""},
		"the escapes of the program above":  {"app.yaml", "password: Pw7k4711Q$$x\n", "$x", ""},
	} {
		password := "Pw7k4711Q" + tc.end
		if got := content.Misread(tc.key, strings.ReplaceAll(tc.text, "PW", password), password); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestWhatAnEncoderWritesIsNeverMisread(t *testing.T) {
	ends := rapid.StringOfN(rapid.RuneFrom([]rune("\"'\\@/:?#%&+;=<> $a1é\n")), 0, 6, -1)
	rapid.Check(t, func(t *rapid.T) {
		password := ends.Draw(t, "start") + "Pw7k4711Q" + ends.Draw(t, "end")
		uri := "postgres://" + url.UserPassword("app", password).String() + "@db/shop?password=" + url.QueryEscape(password)
		asJSON, _ := json.Marshal(map[string]string{"password": password, "uri": uri})
		asYAML, _ := yaml.Marshal(map[string]string{"password": password, "uri": uri, "json": string(asJSON)})
		for key, text := range map[string]string{
			"password": password, "uri": uri, "app.json": string(asJSON), "app.yaml": string(asYAML), "app.xml": "<a>" + html.EscapeString(password) + "</a>",
		} {
			if got := content.Misread(key, text, password); got != "" {
				t.Fatalf("%q is misread as %s", text, got)
			}
		}
	})
}

func TestGarbage(t *testing.T) {
	for text, want := range map[string]bool{
		"a%!b(MISSING)": true, "%!s(int=5432)": true, "host=<no value>": true, "pw=[80 119 55 107 52 55 49 49]": true,
		"-----END CERTIFICATE----------BEGIN CERTIFICATE-----": true,
		"100%!": false, "ports=[80 443]": false, "-----END CERTIFICATE-----\n-----BEGIN CERTIFICATE-----": false,
	} {
		if got := content.Garbage(text); (got != "") != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
}
