package parsers_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/render"
)

// A jdbcReader returns the hosts, ports, database, user, password and poolName of each URL.
type jdbcReader func(t *testing.T, urls []string) [][]string

func realDriver(mode string) jdbcReader {
	return func(t *testing.T, urls []string) (found [][]string) {
		program(t, "javap", "org.postgresql.Driver", "org.mariadb.jdbc.Driver")
		var lines strings.Builder
		for _, u := range urls {
			lines.WriteString(base64.StdEncoding.EncodeToString([]byte(u)) + "\n")
		}
		cmd := exec.CommandContext(t.Context(), program(t, "java"), "-XX:TieredStopAtLevel=1", testdata(t, "Jdbc.java"), mode)
		cmd.Stdin = strings.NewReader(lines.String())
		for d := json.NewDecoder(bytes.NewReader(stdout(t, cmd))); d.More(); {
			var items [][]byte
			must(t, d.Decode(&items))
			var texts []string
			for _, item := range items {
				texts = append(texts, string(item))
			}
			found = append(found, texts)
		}
		if len(found) != len(urls) {
			t.Fatalf("got %d results for %d URLs", len(found), len(urls))
		}
		return found
	}
}

// byGrammar is for a driver that neither Debian nor conda-forge has.
func byGrammar(read func(*testing.T, string) []string) jdbcReader {
	return func(t *testing.T, urls []string) (found [][]string) {
		for _, u := range urls {
			found = append(found, read(t, u))
		}
		return found
	}
}

func submatches(t *testing.T, pattern *regexp.Regexp, text string) []string {
	t.Helper()
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("%q does not match %s", text, pattern)
	}
	return match[1:]
}

var (
	mysqlURL  = regexp.MustCompile(`^jdbc:mysql://([^/?#@]+)/([^/?#]*)\?([^#]*)$`)
	mysqlHost = regexp.MustCompile(`^(?:\[([0-9a-f:]+)\]|([\w.-]+)):(\d+)$`)
)

// readMySQL trims where Connector/J does: a property before it is decoded, and the database after.
func readMySQL(t *testing.T, text string) []string {
	trim := func(s string) string { return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' }) }
	decode := func(s string) string {
		decoded, err := url.QueryUnescape(s)
		must(t, err)
		return decoded
	}
	parts := submatches(t, mysqlURL, text)
	var hosts, ports []string
	for item := range strings.SplitSeq(parts[0], ",") {
		host := submatches(t, mysqlHost, item)
		hosts, ports = append(hosts, host[0]+host[1]), append(ports, host[2])
	}
	p := map[string]string{}
	for pair := range strings.SplitSeq(parts[2], "&") {
		key, value, _ := strings.Cut(pair, "=")
		p[key] = decode(trim(value))
	}
	return []string{strings.Join(hosts, ","), strings.Join(ports, ","), trim(decode(parts[1])), p["user"], p["password"], p["poolName"]}
}

var (
	sqlServerURL      = regexp.MustCompile(`(?s)^jdbc:sqlserver://([^;:\\=]*)(?::(\d+))?(;.*)$`)
	sqlServerProperty = regexp.MustCompile(`(?s)^;(\w+)=(?:\{((?:[^}]|\}\})*)\}|([^;{]*))(;.*|)$`)
)

func readSQLServer(t *testing.T, text string) []string {
	parts := submatches(t, sqlServerURL, text)
	p := map[string]string{"serverName": parts[0], "portNumber": parts[1]}
	for rest := parts[2]; rest != ""; {
		property := submatches(t, sqlServerProperty, rest)
		p[property[0]] = strings.ReplaceAll(property[1], "}}", "}") + strings.TrimSpace(property[2])
		rest = property[3]
	}
	return []string{p["serverName"], p["portNumber"], p["databaseName"], p["user"], p["password"], p["poolName"]}
}

// jdbcTexts returns the fixed cases, and then drawn ones. None is empty or has a NUL.
func jdbcTexts(t *testing.T, drawn int) []string {
	texts := slices.Concat(reportedValues, []string{
		" padded ", "a+b", "%41", "%", "a&user=admin", "a;user=admin", "}", "{a}}", "};user={admin", "a=b=", "//", "address=(host=a)", "pässwörd🔑",
	})
	for i, size := seed(t), len(texts)+drawn; len(texts) < size; i++ {
		if text := genText.Example(i); text != "" && !strings.Contains(text, "\x00") {
			texts = append(texts, text)
		}
	}
	return texts
}

func TestJDBCDriversReadBackEachField(t *testing.T) {
	holdsAny := func(text string, parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
	}
	never := func(render.Connection, string) bool { return false }
	for scheme, driver := range map[string]struct {
		read    jdbcReader
		refuses func(c render.Connection, text string) bool
	}{
		"postgresql": {realDriver("postgresql"), never},
		"mariadb": {realDriver("mariadb"), func(c render.Connection, text string) bool {
			return holdsAny(text, "&", "address=(") || holdsAny(c.Database, "?")
		}},
		"mysql": {byGrammar(readMySQL), func(c render.Connection, _ string) bool {
			return c.Database[0] <= ' ' || c.Database[len(c.Database)-1] <= ' '
		}},
		"sqlserver": {byGrammar(readSQLServer), never},
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			servers := [][]string{{"db_1.shop"}, {"::1"}, {"10.0.0.1", "fd00::1", "db"}}
			if scheme == "sqlserver" {
				servers = servers[:2]
			}
			var urls []string
			var want [][]string
			for i, text := range jdbcTexts(t, *drawnFiles) {
				for field := range 4 {
					fields, hosts := []string{"shop", "app", "secret", "pool"}, servers[i%len(servers)]
					fields[field] = text
					c := render.Connection{
						Scheme: scheme, Hosts: hosts, Port: 7, Database: fields[0], User: fields[1], Password: fields[2],
						Params: []render.Setting{{Key: "poolName", Value: fields[3]}},
					}
					u, err := render.JDBC(c)
					if refused := err != nil; refused != driver.refuses(c, text) {
						t.Errorf("%q as field %d: the error is %v", text, field, err)
					} else if !refused {
						urls = append(urls, string(u))
						want = append(want, append([]string{strings.Join(hosts, ","), strings.Repeat(",7", len(hosts))[1:]}, fields...))
					}
				}
			}
			for i, got := range driver.read(t, urls) {
				if !slices.Equal(got, want[i]) {
					t.Errorf("%q is read as %q, want %q", urls[i], got, want[i])
				}
			}
			t.Logf("%d URLs", len(urls))
		})
	}
}
