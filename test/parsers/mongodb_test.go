package parsers_test

import (
	"bytes"
	"encoding/json"
	"net"
	"os/exec"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/dns"

	"github.com/secretkit/secretkit/render"
)

// A mongoURI is what a driver reads from a URI.
type mongoURI struct {
	Password, Database, AppName string
	Compressors                 []string
	Tags                        []map[string]string
	Properties                  map[string]string
}

// readWithGo answers the driver's DNS queries itself.
func readWithGo(t *testing.T, uri []byte) mongoURI {
	t.Helper()
	defer func(real dns.Resolver) { *dns.DefaultResolver = real }(*dns.DefaultResolver)
	dns.DefaultResolver.LookupTXT = func(string) ([]string, error) { return nil, nil }
	dns.DefaultResolver.LookupSRV = func(_, _, _ string) (string, []*net.SRV, error) {
		return "", []*net.SRV{{Target: "db-0.shop.test.", Port: 27017}}, nil
	}
	got, err := connstring.ParseAndValidate(string(uri))
	if err != nil {
		t.Fatalf("Go's driver refuses %s: %v", uri, err)
	}
	return mongoURI{got.Password, got.Database, got.AppName, got.Compressors, got.ReadPreferenceTagSets, got.AuthMechanismProperties}
}

func readWithPyMongo(t *testing.T, uri []byte) (got mongoURI) {
	t.Helper()
	const hasPyMongo = "import importlib.util; assert importlib.util.find_spec('pymongo')"
	cmd := exec.CommandContext(t.Context(), program(t, "python3", "-c", hasPyMongo), testdata(t, "mongodb.py"))
	cmd.Stdin = bytes.NewReader(uri)
	must(t, json.Unmarshal(stdout(t, cmd), &got))
	return got
}

func TestMongoDBsDriversReadListsOfPairsBack(t *testing.T) {
	const text = "a b+c&tls=false;%2C#é"
	uri, err := render.URI(render.Connection{
		Scheme: "mongodb", Hosts: []string{"db-0", "db-1"}, User: "app", Password: ":," + text, Params: []render.Setting{
			{Key: "appName", Value: ":," + text},
			{Key: "compressors", Value: "zlib,zlib"},
			{Key: "readPreference", Value: "secondary"},
			{Key: "readPreferenceTags", Value: []string{"dc:ny,rack:1", text + ":" + text, ""}},
			{Key: "authMechanism", Value: "GSSAPI"},
			{Key: "authMechanismProperties", Value: "SERVICE_NAME:mongo,SERVICE_REALM:a://" + text},
		},
	})
	must(t, err)
	want := mongoURI{
		Password: ":," + text, AppName: ":," + text, Compressors: []string{"zlib", "zlib"},
		Tags:       []map[string]string{{"dc": "ny", "rack": "1"}, {text: text}, {}},
		Properties: map[string]string{"SERVICE_NAME": "mongo", "SERVICE_REALM": "a://" + text},
	}
	for name, read := range map[string]func(*testing.T, []byte) mongoURI{"Go": readWithGo, "PyMongo": readWithPyMongo} {
		t.Run(name, func(t *testing.T) {
			if d := cmp.Diff(want, read(t, uri)); d != "" {
				t.Errorf("%s (-want +got):\n%s", uri, d)
			}
		})
	}
}

func TestMongoDBsDriversAcceptEveryURIThatIsNotRefused(t *testing.T) {
	type connection = render.Connection
	tags := func(value string) []render.Setting {
		return []render.Setting{{Key: "readPreference", Value: "nearest"}, {Key: "READPREFERENCETAGS", Value: value}}
	}
	for name, c := range map[string]struct {
		input connection
		valid bool
	}{
		"an SRV name":                  {connection{Scheme: "mongodb+srv", Host: "db.shop.test", Params: tags("dc:ny")}, true},
		"a list of one SRV name":       {connection{Scheme: "mongodb+srv", Hosts: []string{"db.shop.test"}}, true},
		"a socket":                     {connection{Scheme: "mongodb", Host: "/run/db.sock", Database: "shop"}, true},
		"IPv6 with no port":            {connection{Scheme: "mongodb", Hosts: []string{"::1", "::2"}}, true},
		"tags in capitals":             {connection{Scheme: "mongodb", Host: "db", Params: tags("dc:ny")}, true},
		"two SRV names":                {input: connection{Scheme: "mongodb+srv", Hosts: []string{"a.shop.test", "b.shop.test"}}},
		"an SRV name with a Port":      {input: connection{Scheme: "mongodb+srv", Host: "db.shop.test", Port: 27017}},
		"an SRV name with a :port":     {input: connection{Scheme: "mongodb+srv", Hosts: []string{"db.shop.test:27017"}}},
		"an address for an SRV name":   {input: connection{Scheme: "mongodb+srv", Host: "192.0.2.1"}},
		"a socket for an SRV name":     {input: connection{Scheme: "mongodb+srv", Host: "/run/db.sock"}},
		"a socket with a port":         {input: connection{Scheme: "mongodb", Host: "/run/db.sock", Port: 27017}},
		"a socket's directory":         {input: connection{Scheme: "mongodb", Host: "/run"}},
		"a password with no user":      {input: connection{Scheme: "mongodb", Host: "db", Password: "p"}},
		"a space in the database":      {input: connection{Scheme: "mongodb", Host: "db", Database: "my shop"}},
		"a path of two segments":       {input: connection{Scheme: "mongodb", Host: "db", Path: "/a/b"}},
		"a scheme in capitals":         {input: connection{Scheme: "MongoDB", Host: "db"}},
		"a tag with no value":          {input: connection{Scheme: "mongodb", Host: "db", Params: tags("dc:ny,rack")}},
		"a tag with a colon":           {input: connection{Scheme: "mongodb", Host: "db", Params: tags("dc:us:ny")}},
		"a property that has no value": {input: connection{Scheme: "mongodb", Host: "db", Params: []render.Setting{{Key: "authMechanismProperties", Value: "SERVICE_NAME"}}}},
	} {
		t.Run(name, func(t *testing.T) {
			uri, err := render.URI(c.input)
			if err != nil {
				if c.valid {
					t.Error(err)
				}
				return
			}
			readWithGo(t, uri)
			if c.input.Scheme == "mongodb" { // PyMongo would look up an SRV name.
				readWithPyMongo(t, uri)
			}
		})
	}
}
