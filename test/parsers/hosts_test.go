package parsers_test

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgpassfile"
	"github.com/jackc/pgx/v5/pgconn"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/render"
)

// drawCluster returns a connection, and each of its servers as "host:port".
func drawCluster(t *rapid.T, hosts ...string) (render.Connection, []string) {
	password := genText.Filter(func(s string) bool { return s != "" && !strings.ContainsAny(s, "\x00\r\n") }).Draw(t, "password")
	c := render.Connection{User: "app", Password: password, Database: "shop", Port: rapid.Int32Range(1, 65535).Draw(t, "Port")}
	var want []string
	for _, host := range rapid.SliceOfNDistinct(rapid.SampledFrom(hosts), 1, 3, rapid.ID).Draw(t, "hosts") {
		given, port := host, int(c.Port)
		if rapid.Bool().Draw(t, "has a port") {
			port = rapid.IntRange(1, 65535).Draw(t, "port")
			given = net.JoinHostPort(host, strconv.Itoa(port))
		}
		c.Hosts, want = append(c.Hosts, rapid.SampledFrom([]string{"", " "}).Draw(t, "space")+given), append(want, net.JoinHostPort(host, strconv.Itoa(port)))
	}
	return c, want
}

func TestPgxReadsEachHostBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, want := drawCluster(t, "db-0.db", "db_1", "192.0.2.1", "2001:db8::1", "::1")
		c.Scheme, c.Params = "postgresql", []render.Setting{{Key: "sslmode", Value: "disable"}}
		for name, form := range map[string]func(render.Connection) ([]byte, error){"URI": render.URI, "Libpq": render.Libpq} {
			text, err := form(c)
			if err != nil {
				t.Fatal(err)
			}
			config, err := pgconn.ParseConfig(string(text))
			if err != nil {
				t.Fatalf("%s gives %s: %v", name, text, err)
			}
			got := []string{net.JoinHostPort(config.Host, fmt.Sprint(config.Port))}
			for _, next := range config.Fallbacks {
				got = append(got, net.JoinHostPort(next.Host, fmt.Sprint(next.Port)))
			}
			if !slices.Equal(got, want) || config.Password != c.Password {
				t.Fatalf("%s is read as %q with the password %q", text, got, config.Password)
			}
		}
	})
}

func TestPGPassHasALineForEachHost(t *testing.T) {
	file, err := render.PGPass(render.Connection{Hosts: []string{"a", "[::1]:6432"}, Port: 5432, User: "app", Password: "p"})
	must(t, err)
	entries, err := pgpassfile.ParsePassfile(strings.NewReader(string(file)))
	must(t, err)
	if got := entries.FindPassword("a", "5432", "x", "app") + entries.FindPassword("::1", "6432", "x", "app") + entries.FindPassword("a", "6432", "x", "app"); got != "pp" {
		t.Errorf("%q gives the passwords %q", file, got)
	}
}

func TestMongoDBsDriverReadsEachHostBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, want := drawCluster(t, "db-0.db", "db-1.db", "192.0.2.1", "2001:db8::1")
		c.Scheme, c.Params = "mongodb", []render.Setting{{Key: "replicaSet", Value: "rs 0"}}
		uri, err := render.URI(c)
		if err != nil {
			t.Fatal(err)
		}
		got, err := connstring.ParseAndValidate(string(uri))
		if err != nil || !slices.Equal(got.Hosts, want) || got.Password != c.Password || got.ReplicaSet != "rs 0" || got.Database != "shop" {
			t.Fatalf("%s is read as %+v: %v", uri, got, err)
		}
	})
}
