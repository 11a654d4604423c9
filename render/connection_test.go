package render_test

import (
	"strings"
	"testing"

	"github.com/secretkit/secretkit/render"
)

func TestURIShapes(t *testing.T) {
	for want, c := range map[string]render.Connection{
		"redis://:p%2C%3D@cache:6379/0":  {Scheme: "redis", Password: "p,=", Host: "cache", Port: 6379, Database: "0"},
		"amqps://mq?heartbeat=5":         {Scheme: "amqps", Host: "mq", Params: settings{{Key: "heartbeat", Value: 5}}},
		"amqp://guest@[2001:db8::1]/%2F": {Scheme: "amqp", User: "guest", Host: "2001:db8::1", Database: "/"},
		"http://[::1]:80/a%20b/c":        {Scheme: "http", Host: "[::1]", Port: 80, Path: "/a b/c"},
		"http://[fe80::1%25eth0]":        {Scheme: "http", Host: "fe80::1%eth0"},
		"postgresql://%2Frun%2Fpg":       {Scheme: "postgresql", Host: "/run/pg"},
		"mongodb://a:1,[::1]:2,[::2]:1":  {Scheme: "mongodb", Hosts: []string{"a", " [::1]:2", "::2"}, Port: 1},
		"postgresql://a,%2Frun":          {Scheme: "postgresql", Hosts: []string{"a", "/run"}},
		"mongodb+srv://db/?w=2&tag=b%3A1&tag=a&tls=true": {Scheme: "mongodb+srv", Host: "db", Params: settings{
			{Key: "w", Value: 2}, {Key: "off", Omit: true}, {Key: "tag", Value: []string{"b:1", "a"}}, {Key: "tls", Value: true},
		}},
	} {
		if got, err := render.URI(c); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestOnlyMongoDBsPairsKeepTheirSeparators(t *testing.T) {
	params := settings{
		{Key: "readPreferenceTags", Value: []string{"dc:n y,rack:1&w=0", ""}},
		{Key: "authMechanismProperties", Value: "A:b,C:d:e"},
		{Key: "appName", Value: "a:b,c:d"},
	}
	for scheme, want := range map[string]string{
		"mongodb": "readPreferenceTags=dc:n%20y,rack:1%26w%3D0&readPreferenceTags=&authMechanismProperties=A:b,C:d%3Ae&appName=a%3Ab%2Cc%3Ad",
		"other":   "readPreferenceTags=dc%3An%20y%2Crack%3A1%26w%3D0&readPreferenceTags=&authMechanismProperties=A%3Ab%2CC%3Ad%3Ae&appName=a%3Ab%2Cc%3Ad",
	} {
		want = scheme + "://db/?" + want
		if got, err := render.URI(render.Connection{Scheme: scheme, Host: "db", Params: params}); err != nil || string(got) != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestURIRefusesWhatTheSchemeCannotExpress(t *testing.T) {
	two := []string{"hunter2", "b"}
	for says, c := range map[string]render.Connection{
		"amqps takes one host":       {Scheme: "AMQPS", Hosts: two},
		"ldap takes one host":        {Scheme: "ldap", Hosts: two},
		"wss takes one host":         {Scheme: "wss", Hosts: two},
		"mongodb+srv takes one host": {Scheme: "mongodb+srv", Hosts: two},
		"takes no port":              {Scheme: "mongodb+srv", Host: "hunter2", Port: 1},
		"needs a DNS name":           {Scheme: "mongodb+srv", Host: "::1"},
		"cannot name a socket":       {Scheme: "amqp", Host: "/hunter2"},
		"has one segment":            {Scheme: "amqp", Host: "mq", Path: "/hunter2/b"},
		"must end in .sock":          {Scheme: "mongodb", Hosts: []string{"db", "/hunter2"}},
		"needs a User":               {Scheme: "mongodb", Host: "db", Password: marker},
		"the parameter authSource":   {Scheme: "mongodb", Host: "db", Database: "$hunter2"},
		"no value can hold a comma":  {Scheme: "mongodb", Host: "db", Params: settings{{Key: "authMechanismProperties", Value: "A:a,hunter2"}}},
		"cannot hold a colon":        {Scheme: "mongodb", Host: "db", Params: settings{{Key: "readPreferenceTags", Value: "a:hunter2:c"}}},
	} {
		_, err := render.URI(c)
		wantRefusal(t, err, says)
	}
}

func TestConnectionRefusalsNameThePart(t *testing.T) {
	type connection = render.Connection
	forms := map[string]func(connection) ([]byte, error){
		"URI": render.URI, "Libpq": render.Libpq, "PGPass": func(c connection) ([]byte, error) { return render.PGPass(c) },
	}
	const all = "URI Libpq PGPass"
	for _, c := range []struct {
		name, refusers, says string
		edit                 func(*connection)
	}{
		{"no host", all, "Host is empty", func(c *connection) { c.Host = "" }},
		{"a port in the host", all, "Host must be", func(c *connection) { c.Host = "hunter2:5432" }},
		{"a line break after the host", all, "Host must be", func(c *connection) { c.Host = "hunter2\n" }},
		{"a second host", all, "Host must be", func(c *connection) { c.Host = "db,hunter2" }},
		{"a second host after a socket", all, "Host has a comma", func(c *connection) { c.Host = "/run,hunter2" }},
		{"a lone bracket", all, "Host must be", func(c *connection) { c.Host = "[" }},
		{"a host in an IPv6 zone", all, "Host must be", func(c *connection) { c.Host = "::1%]@hunter2" }},
		{"any host", "URI Libpq", "Host must be", func(c *connection) { c.Host = "*" }},
		{"Hosts beside Host", all, "both Host and Hosts", func(c *connection) { c.Hosts = []string{marker} }},
		{"a list as one of Hosts", all, "item 2 of Hosts", func(c *connection) { c.Host, c.Hosts = "", []string{"a", "b:1,hunter2:2"} }},
		{"an empty one of Hosts", all, "item 1 of Hosts", func(c *connection) { c.Host, c.Hosts = "", []string{""} }},
		{"a port of Hosts too high", all, "item 1 of Hosts", func(c *connection) { c.Host, c.Hosts = "", []string{"hunter2:65536"} }},
		{"NUL in one of Hosts", all, "item 1 of Hosts", func(c *connection) { c.Host, c.Hosts = "", []string{"/hunter2\x00"} }},
		{"a port for only some Hosts", all, "set Port for the rest", func(c *connection) { c.Host, c.Hosts = "", []string{"a", "hunter2:1"} }},
		{"a port too high", all, "Port", func(c *connection) { c.Port = 65536 }},
		{"NUL in the password", all, "Password holds a NUL", func(c *connection) { c.Password += "\x00" }},
		{"a huge password", all, "past 1 MiB", func(c *connection) { c.Password += strings.Repeat(`\`, 1<<19) }},
		{"a line break in the password", "PGPass", "Password holds a line break", func(c *connection) { c.Password += "\n" }},
		{"no password", "PGPass", "Password is empty", func(c *connection) { c.Password = "" }},
		{"no user", "PGPass", "User is empty", func(c *connection) { c.User = "" }},
		{"no scheme", "URI", "Scheme", func(c *connection) { c.Scheme = "" }},
		{"slashes in the scheme", "URI", "Scheme", func(c *connection) { c.Scheme = "a://" }},
		{"a path beside a database", all, "Path", func(c *connection) { c.Path = marker }},
		{"a second password", "Libpq", `"password": the key appears twice`, func(c *connection) { c.Params = settings{{Key: "password", Value: marker}} }},
		{"a keyword with a space", "Libpq", `"a b": the key must be`, func(c *connection) { c.Params = settings{{Key: "a b", Value: marker}} }},
		{"NUL in a parameter", "URI Libpq", `"K": holds a NUL`, func(c *connection) { c.Params = just("hunter2\x00") }},
		{"a map in a parameter", "URI Libpq", `"K": is a list or map`, func(c *connection) { c.Params = just(just(marker)) }},
	} {
		for name, form := range forms {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				input := connection{Scheme: "postgresql", Host: "db", User: "app", Password: marker, Database: "shop"}
				c.edit(&input)
				if _, err := form(input); strings.Contains(c.refusers, name) {
					wantRefusal(t, err, "render."+name, c.says)
				} else if err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func TestDockerConfigRefusalsNameTheField(t *testing.T) {
	first := render.Registry{Server: "hunter2.example.com", Username: marker, Password: marker}
	for says, second := range map[string]render.Registry{
		"registry 1: the Server appears twice":        first,
		"registry 1: the Server must be":              {Server: "u:hunter2@example.com", Username: "u", Password: marker},
		"registry 1: the Username holds a colon":      {Server: "b", Username: "u:hunter2", Password: marker},
		"registry 1: the Password is empty":           {Server: "b", Username: marker},
		"registry 1: the Password is not valid UTF-8": {Server: "b", Username: "u", Password: "hunter2\xff"},
		"past 1 MiB": {Server: marker, Username: "u", Password: strings.Repeat(marker, 1<<17)},
	} {
		_, err := render.DockerConfigJSON(first, second)
		wantRefusal(t, err, says)
	}
}
