package render

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// The specifications of these schemes allow one host. Their clients take a list for one name.
var oneHostSchemes = wordSet("amqp amqps http https ldap ldaps mongodb+srv redis rediss valkey valkeys ws wss")

func isAMQP(scheme string) bool    { return scheme == "amqp" || scheme == "amqps" }
func isMongoDB(scheme string) bool { return scheme == "mongodb" || scheme == "mongodb+srv" }

// checkScheme returns an error if the specification of scheme, which is c.Scheme in lower case,
// has no URI for c.
func (c Connection) checkScheme(scheme string, endpoints []endpoint) error {
	switch {
	case len(endpoints) > 1 && oneHostSchemes[scheme]:
		return fmt.Errorf("the scheme %s takes one host, and Hosts has %d; render a URI for each", scheme, len(endpoints))
	case isAMQP(scheme):
		return c.checkAMQP(endpoints[0])
	case isMongoDB(scheme) && scheme != c.Scheme:
		return errors.New("MongoDB's drivers need the Scheme in lower case")
	case isMongoDB(scheme):
		return c.checkMongoDB(endpoints)
	}
	return nil
}

func (c Connection) checkAMQP(e endpoint) error {
	switch {
	case e.isSocket():
		return errors.New("an AMQP URI cannot name a socket; set Host to a name or an IP address")
	case strings.Contains(strings.TrimPrefix(c.Path, "/"), "/"):
		return errors.New("the Path of an AMQP URI has one segment; give the virtual host as Database")
	}
	return nil
}

func (c Connection) checkMongoDB(endpoints []endpoint) error {
	switch {
	case c.User == "" && c.Password != "":
		return errors.New("MongoDB needs a User beside the Password")
	case strings.ContainsAny(c.Database+strings.TrimPrefix(c.Path, "/"), `/\ "$`):
		return errors.New(`the database in a MongoDB URI cannot hold a space or any of /\"$; give $external as the parameter authSource`)
	case c.Scheme == "mongodb+srv":
		return checkSRVName(endpoints[0])
	}
	for _, e := range endpoints {
		if e.isSocket() && (e.port != "" || !strings.HasSuffix(e.host, ".sock")) {
			return errors.New("a socket in a MongoDB URI must end in .sock, and have no port")
		}
	}
	return nil
}

func checkSRVName(e endpoint) error {
	if _, err := netip.ParseAddr(e.host); err == nil || e.isSocket() {
		return errors.New("the scheme mongodb+srv needs a DNS name; use mongodb for an IP address or a socket")
	}
	if e.port != "" {
		return errors.New("the scheme mongodb+srv takes no port, since DNS has the ports; leave it out, or use mongodb")
	}
	return nil
}

// paramValue writes the value of a URI's parameter. Two of MongoDB's hold pairs, such as
// dc:ny,rack:1, which some drivers split before they unescape them.
func (o *output) paramValue(scheme, key, text string) error {
	key = lowerASCII(key)
	tags := key == "readpreferencetags"
	hasPairs := isMongoDB(scheme) && (tags || key == "authmechanismproperties")
	if !hasPairs || text == "" {
		o.percent(text, "")
		return nil
	}
	separator := ""
	for pair := range strings.SplitSeq(text, ",") {
		name, value, ok := strings.Cut(pair, ":")
		if !ok {
			return errors.New("must be name:value pairs with commas between them, so no value can hold a comma")
		}
		if tags && strings.Contains(value, ":") {
			return errors.New("a tag's value cannot hold a colon, since some drivers would split it there")
		}
		o.write(separator)
		separator = ","
		o.percent(name, "")
		o.write(":")
		o.percent(value, "")
	}
	return nil
}
