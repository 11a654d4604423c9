package render

import (
	"errors"
	"fmt"
	"strings"
)

// Connection describes how to reach a server and log in. Pass it to [URI], [JDBC], [Libpq]
// or [PGPass]. Give every field as plain text, because those functions do the escaping. When a
// Connection is printed, logged or marshalled, it shows none of its fields.
type Connection struct {
	// Scheme is the URI scheme, such as postgresql or mongodb+srv. Only URI and JDBC use it.
	Scheme string

	User, Password string

	// Host is an ASCII name, an IP address (IPv6 with or without brackets), or the absolute
	// path of a Unix socket or its directory. Set either Host or Hosts.
	Host string

	// Hosts lists the servers of a cluster, in order. Each item has the form of Host, or
	// "host:port". An IPv6 address needs brackets before a port. Port is the default port.
	// After that default is applied, either every item or no item must have a port. [URI]
	// rejects more than one item for a scheme that has no lists, such as amqp.
	Hosts []string

	// Port is left out if zero.
	Port int32

	// Database is the name of a database or a virtual host. In a URI it is the whole path, and
	// any / in it is escaped.
	Database string

	// Path is an alternative to Database whose slashes are not escaped. Only URI accepts it.
	Path string

	// Params are written in order. Their values may be strings, bools and numbers. In a URI, a
	// list of such values repeats its key. PGPass ignores Params.
	Params []Setting
}

// check validates c and returns its endpoints, of which there is at least one.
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

func (c Connection) checkWithoutPath() ([]endpoint, error) {
	if c.Path != "" {
		return nil, errors.New("a Path is for URI alone; set Database")
	}
	return c.check()
}

// params returns Params without omitted settings and comments.
func (c Connection) params() ([]node, error) {
	group, err := new(builder).settings(c.Params, 0)
	return group.children, err
}

// renderBytes runs write for an input that is not a list of settings, so a size error names no
// key.
func renderBytes(function string, write func(*output) error) ([]byte, error) {
	var o output
	err := write(&o)
	if err == nil && o.full() {
		err = fmt.Errorf("the input %w", errTooLarge)
	}
	if err != nil {
		return nil, invalidInput(function, err)
	}
	return o.bytes, nil
}
