package parsers_test

import (
	"bytes"
	"testing"

	"github.com/jackc/pgpassfile"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/render"
)

// pgpassfile is the reader that pgx uses.
func TestPgxReadsPGPassBack(t *testing.T) {
	text := rapid.StringMatching(`[a*:\\]{1,4}`)
	name := text.Filter(func(s string) bool { return s != "*" })
	rapid.Check(t, func(t *rapid.T) {
		c := render.Connection{Host: "db", Port: 5432, Database: name.Draw(t, "database"), User: name.Draw(t, "user"), Password: text.Draw(t, "password")}
		file, err := render.PGPass(c)
		if err != nil {
			t.Fatal(err)
		}
		entries, err := pgpassfile.ParsePassfile(bytes.NewReader(file))
		if got := entries.FindPassword("db", "5432", c.Database, c.User); err != nil || got != c.Password {
			t.Fatalf("%q gives the password %q, error %v", file, got, err)
		}
	})
}
