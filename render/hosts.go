package render

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// An endpoint is a host without brackets, and a port. An empty port means the client's default.
type endpoint struct{ host, port string }

func (e endpoint) isSocket() bool { return e.host[0] == '/' }

func (c Connection) endpoints() ([]endpoint, error) {
	if c.Port < 0 || c.Port > 65535 {
		return nil, errors.New("the Port is outside 0 to 65535")
	}
	var defaultPort string
	if c.Port != 0 {
		defaultPort = strconv.Itoa(int(c.Port))
	}
	if len(c.Hosts) == 0 {
		host, err := checkHost(c.Host)
		return []endpoint{{host, defaultPort}}, err
	}
	if c.Host != "" {
		return nil, errors.New("both Host and Hosts are set; choose one")
	}
	all := make([]endpoint, len(c.Hosts))
	for i, text := range c.Hosts {
		var ok bool
		if all[i], ok = parseEndpoint(strings.Trim(text, spaces), defaultPort); !ok {
			return nil, fmt.Errorf("item %d of Hosts must be one ASCII name or IP address, perhaps with a :port from 1 to 65535, or an absolute path with no comma", i+1)
		}
	}
	// If only some hosts have a port, some clients apply it to every host and others reject
	// the list.
	if slices.ContainsFunc(all, func(e endpoint) bool { return (e.port == "") != (all[0].port == "") }) {
		return nil, errors.New("only some of the Hosts have a port; set Port for the rest")
	}
	return all, nil
}

func parseEndpoint(text, defaultPort string) (endpoint, bool) {
	if host, err := checkHost(text); err == nil {
		return endpoint{host, defaultPort}, !strings.Contains(host, "\x00")
	}
	host, digits, err := net.SplitHostPort(text)
	if err == nil {
		host, err = checkHost(host)
	}
	port, portErr := strconv.ParseUint(digits, 10, 16)
	return endpoint{host, strconv.FormatUint(port, 10)}, err == nil && portErr == nil && port > 0 && host[0] != '/'
}

func checkHost(host string) (string, error) {
	switch {
	case host == "":
		return "", errors.New("the Host is empty")
	case madeOf(host, "-._"):
		return host, nil
	case host[0] == '/':
		if strings.Contains(host, ",") {
			return "", errors.New("the Host has a comma, which clients take for a list of hosts")
		}
		return host, nil
	case host[0] == '[' && host[len(host)-1] == ']':
		host = host[1 : len(host)-1]
	}
	if address, err := netip.ParseAddr(host); err == nil && address.Is6() && (address.Zone() == "" || madeOf(address.Zone(), "-._")) {
		return host, nil
	}
	return "", errors.New("the Host must be one ASCII name, IP address or absolute path, with no scheme, port or white space")
}
