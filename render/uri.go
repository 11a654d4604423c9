package render

import (
	"errors"
	"strings"
)

// URI renders scheme://user:password@host:port/database?key=value, with no line ending. It
// escapes every byte except ASCII letters, digits and -._~, because some clients reject
// characters that net/url leaves unescaped. Empty fields are left out. A password without a
// user is written as :password@, which Redis expects. Hosts are joined with commas.
//
// It returns an error for a Connection that the scheme cannot express, such as several Hosts
// for amqp or redis, or a port for mongodb+srv. In MongoDB's readPreferenceTags and
// authMechanismProperties, the separators of name:value,name:value are not escaped.
func URI(c Connection) ([]byte, error) { return renderBytes("URI", c.writeURI) }

func (c Connection) writeURI(o *output) error {
	endpoints, err := c.check()
	switch {
	case err != nil:
		return err
	case !madeOf(c.Scheme, "+-.") || !isLetter(c.Scheme[0]):
		return errors.New("the Scheme must be an ASCII letter, then letters, digits and any of +-., without ://")
	case c.Database != "" && c.Path != "":
		return errors.New("both Database and Path are set; choose one")
	}
	scheme := lowerASCII(c.Scheme)
	if err := c.checkScheme(scheme, endpoints); err != nil {
		return err
	}
	o.write(c.Scheme, "://")
	o.percent(c.User, "")
	if c.Password != "" {
		o.write(":")
		o.percent(c.Password, "")
	}
	if c.User != "" || c.Password != "" {
		o.write("@")
	}
	o.endpoints(endpoints)
	params, err := c.params()
	if err != nil {
		return err
	}
	// MongoDB's drivers require a slash before the query. In AMQP, that slash would select the
	// virtual host "".
	if c.Database != "" || c.Path != "" || len(params) > 0 && !isAMQP(scheme) {
		o.write("/")
	}
	o.percent(c.Database, "")
	o.percent(strings.TrimPrefix(c.Path, "/"), "/")
	return writeQuery(o, scheme, params)
}

func (o *output) endpoints(endpoints []endpoint) {
	for i, e := range endpoints {
		if i > 0 {
			o.write(",")
		}
		if !e.isSocket() && strings.Contains(e.host, ":") {
			o.write("[")
			o.percent(e.host, ":")
			o.write("]")
		} else {
			o.percent(e.host, "")
		}
		if e.port != "" {
			o.write(":", e.port)
		}
	}
}

func writeQuery(o *output, scheme string, params []node) error {
	separator := "?"
	return o.members(params, func(param node) error {
		pair := func(n node) error {
			text, err := n.flatText()
			if err != nil {
				return err
			}
			if strings.Contains(param.key, "\x00") || strings.Contains(text, "\x00") {
				return errNUL
			}
			o.write(separator)
			separator = "&"
			o.percent(param.key, "")
			o.write("=")
			return o.paramValue(scheme, param.key, text)
		}
		if param.kind == kindList {
			return o.each(param, pair)
		}
		return pair(param)
	})
}

// percent writes text percent-encoded. Unreserved bytes and the bytes in keep are not escaped.
func (o *output) percent(text, keep string) {
	const digits = "0123456789ABCDEF"
	keep += "-._~"
	for i := 0; i < len(text) && !o.full(); i++ {
		if c := text[i]; madeOf(text[i:i+1], keep) {
			o.bytes = append(o.bytes, c)
		} else {
			o.bytes = append(o.bytes, '%', digits[c>>4], digits[c&0xf])
		}
	}
}
