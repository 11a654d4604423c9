package render

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// JDBC renders a URL for the JDBC driver that c.Scheme names, with no line ending. The user and
// the password are written as its first properties. Empty fields are left out.
//
//   - postgresql, or postgres: the PostgreSQL driver.
//   - mysql: MySQL Connector/J 8 or later. A Database cannot have white space at either end.
//   - mariadb: MariaDB Connector/J, which has no escapes. No text can contain & or
//     "address=(", and a Database cannot contain a question mark.
//   - sqlserver: Microsoft's driver, version 8.4 or later. It takes one host.
//
// Any other scheme is an error, as are a socket, an IPv6 zone, a Path, and text that is not
// UTF-8. Params cannot have lists, keys that differ only in case, or a key that would replace a
// field that is set.
func JDBC(c Connection) ([]byte, error) { return renderBytes("JDBC", c.writeJDBC) }

func (c Connection) writeJDBC(o *output) error {
	endpoints, properties, err := c.checkJDBC()
	if err != nil {
		return err
	}
	switch lowerASCII(c.Scheme) {
	case "postgresql", "postgres":
		return o.jdbcURL("postgresql", endpoints, c.Database, properties, escapeURL)
	case "mysql":
		// The driver calls Java's trim after it has decoded the name.
		if strings.TrimFunc(c.Database, func(r rune) bool { return r <= ' ' }) != c.Database {
			return errors.New("the Database has white space at an end, which MySQL's driver drops")
		}
		return o.jdbcURL("mysql", endpoints, c.Database, properties, escapeURL)
	case "mariadb":
		return o.mariaDBURL(endpoints, c.Database, properties)
	case "sqlserver":
		return o.sqlServerURL(endpoints, c.Database, properties)
	}
	return errors.New("the Scheme must be postgresql, mysql, mariadb or sqlserver, with no jdbc: before it")
}

// checkJDBC checks what holds for every driver. The properties start with the user and the password.
func (c Connection) checkJDBC() (endpoints []endpoint, properties []node, err error) {
	if endpoints, err = c.checkWithoutPath(); err != nil {
		return nil, nil, err
	}
	if slices.ContainsFunc(endpoints, func(e endpoint) bool { return e.isSocket() || strings.Contains(e.host, "%") }) {
		return nil, nil, errors.New("a JDBC URL cannot name a socket or an IPv6 zone; set Host to a name or an IP address")
	}
	if !utf8.ValidString(c.Database) {
		return nil, nil, fmt.Errorf("the Database %w", errNotUTF8)
	}
	params, err := c.params()
	if err != nil {
		return nil, nil, err
	}
	seen := map[string]bool{}
	for _, param := range params {
		key := lowerASCII(param.key)
		switch field := c.fieldSetBy(key, endpoints[0]); {
		case !madeOf(key, "-._"):
			err = errors.New("the key must be ASCII letters, digits and any of -._")
		case field != "":
			err = fmt.Errorf("would replace the %s", field)
		case seen[key]:
			err = errors.New("the key differs from another only in case, which some drivers ignore")
		}
		if err != nil {
			return nil, nil, atKey(param.key, err)
		}
		seen[key] = true
	}
	for _, login := range []node{{key: "user", kind: kindText, text: c.User}, {key: "password", kind: kindText, text: c.Password}} {
		if login.text != "" {
			properties = append(properties, login)
		}
	}
	return endpoints, append(properties, params...), nil
}

// fieldSetBy returns the field of c that is set, and that some driver also takes from a property
// with this key in lower case.
func (c Connection) fieldSetBy(key string, first endpoint) string {
	for _, field := range []struct{ name, text, keys string }{
		{"User", c.User, "user username uid"},
		{"Password", c.Password, "password"},
		{"Host", first.host, "host pghost server servername"},
		{"Port", first.port, "port pgport portnumber"},
		{"Database", c.Database, "database databasename dbname pgdbname"},
	} {
		if field.text != "" && slices.Contains(strings.Fields(field.keys), key) {
			return field.name
		}
	}
	return ""
}

func (o *output) jdbcURL(scheme string, endpoints []endpoint, database string, properties []node, escape escaper) error {
	o.write("jdbc:", scheme, "://")
	o.endpoints(endpoints)
	o.write("/")
	if err := escape(o, database); err != nil {
		return fmt.Errorf("the Database %w", err)
	}
	return o.jdbcProperties("?", "&", properties, escape)
}

func (o *output) jdbcProperties(separator, nextSeparator string, properties []node, escape escaper) error {
	return o.members(properties, func(n node) error {
		text, err := n.flatText()
		if err == nil {
			err = checkRawText(text)
		}
		if err != nil {
			return err
		}
		o.write(separator, n.key, "=")
		separator = nextSeparator
		return escape(o, text)
	})
}

func (o *output) mariaDBURL(endpoints []endpoint, database string, properties []node) error {
	// Version 3 looks for this in the whole URL, and does not return if no ) follows.
	const address = "address=("
	if strings.Contains(database, "?") {
		return errors.New("the Database holds a ?, for which MariaDB's driver has no escape")
	}
	err := o.jdbcURL("mariadb", endpoints, database, properties, func(o *output, text string) error {
		if strings.Contains(text, "&") {
			return errors.New("holds an &, for which MariaDB's driver has no escape; pass it to the driver outside the URL")
		}
		o.write(text)
		return nil
	})
	if err == nil && strings.Contains(string(o.bytes), address) {
		return errors.New("the Database or a property holds " + address + ", which MariaDB's driver takes for a host")
	}
	return err
}

func (o *output) sqlServerURL(endpoints []endpoint, database string, properties []node) error {
	if len(endpoints) > 1 {
		return fmt.Errorf("the scheme sqlserver takes one host, and Hosts has %d; set the parameter failoverPartner", len(endpoints))
	}
	o.write("jdbc:sqlserver://")
	if e := endpoints[0]; !strings.Contains(e.host, ":") {
		o.endpoints(endpoints)
	} else { // The driver would take the first colon for the start of the port.
		o.write(";serverName=", e.host)
		if e.port != "" {
			o.write(";portNumber=", e.port)
		}
	}
	if database != "" {
		properties = slices.Insert(properties, 0, node{key: "databaseName", kind: kindText, text: database})
	}
	return o.jdbcProperties(";", ";", properties, func(o *output, text string) error {
		if madeOf(text, "-._") {
			o.write(text)
		} else {
			o.write("{", strings.ReplaceAll(text, "}", "}}"), "}")
		}
		return nil
	})
}
