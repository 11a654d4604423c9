package render

import (
	"errors"
	"strings"
)

// URI renders scheme://user:password@host:port/database?key=value, with no line ending. It
// escapes every byte except ASCII letters, digits and -._~, because some clients reject
// characters that net/url leaves unescaped. Empty fields are left out. A password without a
// user is written as :password@, which Redis expects. Hosts are joined with commas.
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
	o.write(c.Scheme, "://")
	o.percent(c.User, "")
	if c.Password != "" {
		o.write(":")
		o.percent(c.Password, "")
	}
	if c.User != "" || c.Password != "" {
		o.write("@")
	}
	for i, e := range endpoints {
		if i > 0 {
			o.write(",")
		}
		if e.host[0] != '/' && strings.Contains(e.host, ":") {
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
	params, err := c.params()
	if err != nil {
		return err
	}
	// MongoDB's drivers require a slash before the query. In AMQP, that slash would select the
	// virtual host "".
	amqp := lowerASCII(c.Scheme) == "amqp" || lowerASCII(c.Scheme) == "amqps"
	if c.Database != "" || c.Path != "" || len(params) > 0 && !amqp {
		o.write("/")
	}
	o.percent(c.Database, "")
	o.percent(strings.TrimPrefix(c.Path, "/"), "/")
	return writeQuery(o, params)
}

func writeQuery(o *output, params []node) error {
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
			o.percent(text, "")
			return nil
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
