package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

var (
	libpqEscapes  = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	pgpassEscapes = strings.NewReplacer(`\`, `\\`, `:`, `\:`)
)

// Libpq renders PostgreSQL's keyword/value connection string, such as host='db' user='app',
// with no line ending. Empty fields are left out. It returns an error if Params repeats a
// field that is set, such as password.
func Libpq(c Connection) ([]byte, error) { return renderBytes("Libpq", c.writeLibpq) }

func (c Connection) writeLibpq(o *output) error {
	endpoints, err := c.checkWithoutPath()
	if err != nil {
		return err
	}
	var hosts, ports []string
	for _, e := range endpoints {
		hosts, ports = append(hosts, e.host), append(ports, e.port)
	}
	c.Params = slices.Concat([]Setting{
		{Key: "host", Value: strings.Join(hosts, ",")},
		{Key: "port", Value: strings.Join(ports, ","), Omit: ports[0] == ""},
		{Key: "dbname", Value: c.Database, Omit: c.Database == ""},
		{Key: "user", Value: c.User, Omit: c.User == ""},
		{Key: "password", Value: c.Password, Omit: c.Password == ""},
	}, c.Params)
	pairs, err := c.params()
	if err != nil {
		return err
	}
	separator := ""
	return o.members(pairs, func(n node) error {
		text, err := n.flatText()
		switch {
		case err != nil:
			return err
		case !isIdentifier(n.key):
			return errNotName
		case strings.Contains(text, "\x00"):
			return errNUL
		}
		o.write(separator, n.key, "='", libpqEscapes.Replace(text), "'")
		separator = " "
		return nil
	})
}

// PGPass renders a .pgpass file with one line for each host of each connection. libpq uses the
// first line that matches.
//
// User and Password are required. A zero Port, an empty Database and the Host "*" are
// wildcards. Anywhere else, * is literal. A line break in a field is an error.
//
// WARNING: mount the file with mode 0600 or stricter, or libpq ignores it.
func PGPass(connections ...Connection) ([]byte, error) {
	return renderBytes("PGPass", func(o *output) error {
		for i, c := range connections {
			if err := c.writePGPass(o); err != nil {
				return fmt.Errorf("connection %d: %w", i, err)
			}
		}
		return nil
	})
}

func (c Connection) writePGPass(o *output) error {
	anyHost := c.Host == "*"
	if anyHost {
		c.Host = "any"
	}
	endpoints, err := c.checkWithoutPath()
	for i := 0; err == nil && i < len(endpoints); i++ {
		if anyHost {
			endpoints[i].host = ""
		}
		err = c.writePGPassLine(o, endpoints[i])
	}
	return err
}

func (c Connection) writePGPassLine(o *output, e endpoint) error {
	for _, field := range []struct {
		name, text, end string
		required        bool
	}{
		{"Host", e.host, ":", false},
		{"Port", e.port, ":", false},
		{"Database", c.Database, ":", false},
		{"User", c.User, ":", true},
		{"Password", c.Password, "\n", true},
	} {
		switch {
		case field.required && field.text == "":
			return fmt.Errorf("the %s is empty", field.name)
		case strings.ContainsAny(field.text, "\r\n"):
			return fmt.Errorf("the %s holds a line break, which the format cannot", field.name)
		}
		text := pgpassEscapes.Replace(field.text)
		// Only libpq unescapes \*, so escape * only where it would be a wildcard.
		if text == "*" && field.name != "Password" {
			text = `\*`
		}
		o.write(cmp.Or(text, "*"), field.end)
	}
	return nil
}
