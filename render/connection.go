package render

import (
	"fmt"
	"strings"
)

// Connection says how to reach a server and log in, for [URI], [Libpq] and
// [PGPass]. Give every part as plain text; they do the escaping. Printed, logged
// or marshalled, a Connection shows none of its fields.
type Connection struct {
	// Scheme, such as postgresql or mongodb+srv, is for URI alone.
	Scheme string

	User, Password string

	// Host is an ASCII name, an IP address (IPv6 with or without brackets), or
	// the absolute path of a Unix socket or its folder. Set it or Hosts.
	Host string

	// Hosts are the servers of a cluster, in order. Each is like Host, or
	// "host:port", with Port as the default. An IPv6 address needs brackets
	// before a port. Either all of them end up with a port, or none.
	Hosts []string

	// Port is left out if zero.
	Port int32

	// Database is the name of a database or a virtual host. In a URI it is the
	// whole path, and a / in it is escaped.
	Database string

	// Path is for URI alone, in place of Database. Its slashes are kept.
	Path string

	// Params are written in order. Values are strings, bools and numbers; in a
	// URI, a list of them repeats its key. PGPass has no use for them.
	Params []Setting
}

// check returns at least one endpoint.
func (c Connection) check() ([]endpoint, error) {
	for _, part := range []struct{ name, text string }{
		{"User", c.User}, {"Password", c.Password}, {"Host", c.Host}, {"Database", c.Database}, {"Path", c.Path},
	} {
		if strings.Contains(part.text, "\x00") {
			return nil, fmt.Errorf("the %s %w", part.name, errNUL)
		}
		if len(part.text) > maxBytes {
			return nil, fmt.Errorf("the %s %w", part.name, errTooLarge)
		}
	}
	return c.endpoints()
}

// params returns Params without the omitted ones and comments.
func (c Connection) params() ([]node, error) {
	group, err := new(builder).settings(c.Params, 0)
	return group.kids, err
}

// collect renders what has no settings to blame for its size.
func collect(function string, write func(*output) error) ([]byte, error) {
	var o output
	err := write(&o)
	if err == nil && o.full() {
		err = fmt.Errorf("the input %w", errTooLarge)
	}
	if err != nil {
		return nil, refused(function, err)
	}
	return o.bytes, nil
}
