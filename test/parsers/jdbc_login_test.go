//go:build unix

package parsers_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/internal/pgtest"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

func TestJDBCLogsInToPostgresWithAwkwardPasswords(t *testing.T) {
	t.Parallel()
	p := pgtest.Start(t, func(name string) string { return program(t, name) })
	const database = `shop/eu:1 'x' +&?#%=é`
	text := fmt.Sprintf("jdbc:postgresql://127.0.0.1:%d/{{ .db | urlquery }}?user={{ .user | urlquery }}&password={{ .password | urlquery }}", p.Port)
	template, err := render.ParseTemplate(text, "db", "user", "password")
	must(t, err)

	setup := "select format('create database %I', " + sqlText(database) + ") \\gexec\n"
	hosts := p.Hosts[:len(p.Hosts)-1] // The last is a socket.
	var urls, users []string
	var c render.Connection
	// The driver's SCRAM library refuses control characters and emoji.
	passwords := slices.DeleteFunc(jdbcTexts(t, 0), func(s string) bool { return strings.ContainsAny(s, "\n🔑") })
	for i, password := range append(passwords, "pässwörd パス") {
		c = render.Connection{
			Scheme: "postgresql", Host: hosts[i%len(hosts)], Port: p.Port, Database: database, User: fmt.Sprintf("u@%d: +&é", i), Password: password,
		}
		setup += "select format('create role %I login password %L', " + sqlText(c.User) + ", " + sqlText(password) + ") \\gexec\n"
		direct, err := render.JDBC(c)
		must(t, err)
		templated, err := template.Render(policy.Data{"db": []byte(database), "user": []byte(c.User), "password": []byte(password)})
		must(t, err)
		urls, users = append(urls, string(direct), string(templated)), append(users, c.User, c.User)
	}
	stdout(t, p.Admin(t.Context(), setup))
	c.Password = "wrong"
	wrong, err := render.JDBC(c)
	must(t, err)

	found := realDriver("login")(t, append(urls, string(wrong)))
	for i, user := range users {
		if want := []string{user, database}; !slices.Equal(found[i], want) {
			t.Errorf("%q gives %q, want %q", urls[i], found[i], want)
		}
	}
	if got := found[len(urls)][0]; !strings.Contains(got, "password authentication failed") {
		t.Errorf("a wrong password gave %q", got)
	}
	t.Logf("%d logins", len(urls))
}
