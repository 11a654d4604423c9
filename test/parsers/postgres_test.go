//go:build unix

package parsers_test

import (
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/internal/pgtest"
	"github.com/secretkit/secretkit/render"
)

// sqlText spells text without the escaping that is under test.
func sqlText(text string) string {
	return "convert_from(decode('" + hex.EncodeToString([]byte(text)) + "', 'hex'), 'UTF8')"
}

func TestPsqlLogsInWithAwkwardPasswords(t *testing.T) {
	t.Parallel()
	p := pgtest.Start(t, func(name string) string { return program(t, name) })
	const database, application = `shop/eu:1 'x' \*?#%=`, `a&b=c 'd' +%\`
	passwords := slices.Concat(reportedValues, []string{"*", `\`, `a\`, `\:`, ":", " padded ", "'", "%41", "#", "pässwörd🔑", "x' user='admin"})
	for i := seed(t); len(passwords) < 50; i++ {
		if password := genText.Example(i); password != "" && !strings.Contains(password, "\x00") {
			passwords = append(passwords, password)
		}
	}
	var logins []render.Connection
	setup := "select format('create database %I', " + sqlText(database) + ") \\gexec\n"
	for i, password := range passwords {
		c := render.Connection{
			Scheme: "postgresql", Host: p.Hosts[i%len(p.Hosts)], Port: p.Port, Database: database,
			User: fmt.Sprintf(`u@%d: '*\/`, i), Password: password,
			Params: []render.Setting{{Key: "application_name", Value: application}, {Key: "connect_timeout", Value: 120}},
		}
		if i%4 == 3 { // Nothing listens on the first of these.
			c.Host, c.Hosts = "", []string{filepath.Join(p.Dir, "absent"), c.Host}
		} else if i%4 == 2 && c.Host[0] != '/' {
			c.Host, c.Hosts, c.Port = "", []string{filepath.Join(p.Dir, "absent"), net.JoinHostPort(c.Host, fmt.Sprint(p.Port))}, 1
		}
		setup += "select format('create role %I login password %L', " + sqlText(c.User) + ", " + sqlText(password) + ") \\gexec\n"
		logins = append(logins, c)
	}
	stdout(t, p.Admin(t.Context(), setup))

	const whoAmI = "select current_user, current_database(), current_setting('application_name')"
	forms := map[string]func(render.Connection) ([]byte, error){
		"URI":      render.URI,
		"keywords": render.Libpq,
		"pgpass": func(c render.Connection) ([]byte, error) {
			// Were its * a wildcard, the first line would win with a wrong password.
			decoy := render.Connection{Host: "*", User: "*", Password: "wrong"}
			file, err := render.PGPass(decoy, c)
			if err != nil {
				return nil, err
			}
			must(t, os.WriteFile(filepath.Join(p.Dir, "pgpass"), file, 0o600))
			c.Password = ""
			return render.Libpq(c)
		},
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			must(t, os.RemoveAll(filepath.Join(p.Dir, "pgpass")))
			loggedIn := 0
			for _, c := range logins {
				target, err := form(c)
				if name == "pgpass" && strings.ContainsAny(c.Password, "\r\n") {
					if err == nil {
						t.Errorf("the password %q was accepted", c.Password)
					}
					continue
				}
				must(t, err)
				got, err := p.Client(t.Context(), whoAmI, "-d", string(target)).CombinedOutput()
				if want := c.User + "|" + database + "|" + application + "\n"; err != nil || string(got) != want {
					t.Errorf("password %q through %q: got %q, %v; want %q", c.Password, target, got, err, want)
					continue
				}
				loggedIn++
			}
			t.Logf("%d logins with %d passwords over %q", loggedIn, len(logins), p.Hosts)

			wrong := logins[1]
			wrong.Password += "x"
			target, err := form(wrong)
			must(t, err)
			got, _ := p.Client(t.Context(), whoAmI, "-d", string(target)).CombinedOutput()
			if !strings.Contains(string(got), "password authentication failed") {
				t.Errorf("a wrong password gave %q", got)
			}
		})
	}
}
