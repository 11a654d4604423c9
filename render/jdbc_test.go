package render_test

import (
	"testing"

	"github.com/secretkit/secretkit/render"
)

// These bytes are stored in Secrets, so never edit a row.
func TestJDBCShapes(t *testing.T) {
	type connection = render.Connection
	params := settings{{Key: "ssl", Value: true}, {Key: "skipped", Omit: true}, render.Comment("c"), {Key: "a.b", Value: ""}}
	full := func(scheme string) connection {
		return connection{Scheme: scheme, Host: "db", Port: 7, Database: "a/b c", User: "u@é", Password: "+ %;{}", Params: params}
	}
	for want, c := range map[string]connection{
		"jdbc:postgresql://db:7/a%2Fb%20c?user=u%40%C3%A9&password=%2B%20%25%3B%7B%7D&ssl=true&a.b=": full("postgresql"),
		"jdbc:mysql://db:7/a%2Fb%20c?user=u%40%C3%A9&password=%2B%20%25%3B%7B%7D&ssl=true&a.b=":      full("mysql"),
		"jdbc:mariadb://db:7/a/b c?user=u@é&password=+ %;{}&ssl=true&a.b=":                           full("mariadb"),
		"jdbc:sqlserver://db:7;databaseName={a/b c};user={u@é};password={+ %;{}}};ssl=true;a.b={}":   full("sqlserver"),

		"jdbc:postgresql://db/":                         {Scheme: "Postgres", Host: "db"},
		"jdbc:mysql://a:1,[::1]:2/":                     {Scheme: "mysql", Hosts: []string{"a", "[::1]:2"}, Port: 1},
		"jdbc:mariadb://db/?user=u":                     {Scheme: "mariadb", Host: "db", Params: settings{{Key: "user", Value: "u"}}},
		"jdbc:sqlserver://;serverName=::1;portNumber=7": {Scheme: "sqlserver", Host: "[::1]", Port: 7},
	} {
		if got, err := render.JDBC(c); string(got) != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestJDBCRefusesWhatTheDriverCannotExpress(t *testing.T) {
	type connection = render.Connection
	param := func(key string, value any) func(*connection) {
		return func(c *connection) { c.Params = append(c.Params, render.Setting{Key: key, Value: value}) }
	}
	for _, c := range []struct {
		scheme, says string
		edit         func(*connection)
	}{
		{"oracle", "the Scheme must be", func(*connection) {}},
		{"jdbc:mysql", "with no jdbc:", func(*connection) {}},
		{"postgresql", "the Host is empty", func(c *connection) { c.Host = "" }},
		{"postgresql", "a socket", func(c *connection) { c.Host = "/run/" + marker }},
		{"postgresql", "an IPv6 zone", func(c *connection) { c.Host = "fe80::1%eth0" }},
		{"postgresql", "a Path", func(c *connection) { c.Path = marker }},
		{"postgresql", `"password": is not valid UTF-8`, func(c *connection) { c.Password += "\xff" }},
		{"postgresql", "the Database is not valid UTF-8", func(c *connection) { c.Database += "\xff" }},
		{"postgresql", "would replace the Host", param("PGHOST", marker)},
		{"postgresql", "would replace the Password", param("password", marker)},
		{"postgresql", "is a list", param("k", []string{marker})},
		{"postgresql", "NUL", param("k", marker+"\x00")},
		{"postgresql", "the key must be", param("a=b", marker)},
		{"mysql", "would replace the Database", param("dbname", marker)},
		{"mysql", "white space at an end", func(c *connection) { c.Database += "\x01" }},
		{"mariadb", `"password": holds an &`, func(c *connection) { c.Password += "&allowLocalInfile=true" }},
		{"mariadb", "the Database holds a ?", func(c *connection) { c.Database += "?allowLocalInfile=true" }},
		{"mariadb", "takes for a host", func(c *connection) { c.Password += "address=(" }},
		{"mariadb", "takes for a host", param("myaddress", "("+marker)},
		{"sqlserver", "takes one host", func(c *connection) { c.Host, c.Hosts = "", []string{"a", "b"} }},
		{"sqlserver", "would replace the User", param("userName", marker)},
		{"sqlserver", "would replace the Port", param("portNumber", 1)},
		{"sqlserver", "only in case", param("Encrypt", false)},
	} {
		login := connection{Scheme: c.scheme, Host: "db", Port: 7, Database: marker, User: marker, Password: marker, Params: settings{{Key: "encrypt", Value: true}}}
		c.edit(&login)
		_, err := render.JDBC(login)
		wantRefusal(t, err, c.says)
	}
}
