package render

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// KubeLogin describes how to reach a Kubernetes API server and log in. When it is printed, logged
// or marshalled, it shows none of its fields.
type KubeLogin struct {
	// Server is the URL of the API server, such as https://api.example.com:6443.
	Server string

	// CA is the PEM bundle that verifies the server. It is required unless SystemRoots is set.
	CA []byte
	// SystemRoots makes the client verify the server with its own system's CAs instead.
	SystemRoots bool

	// Certificate and Key are a client certificate and its private key, in PEM. The server takes
	// the common name for the user, and each organization for a group.
	Certificate, Key []byte
	// Token is a bearer token. Set either Token, or Certificate and Key.
	Token string

	// Namespace is the client's default namespace. It is left out if empty.
	Namespace string

	// These name the file's one cluster, user and context, and default to "default". They do not
	// affect who is logged in.
	ClusterName, UserName, ContextName string
}

// Kubeconfig renders a kubeconfig file with one context, which is the current one. The file
// contains its certificates and credentials, and never names another file or a command. White
// space around the Server and the Token is dropped, and so are byte-order marks in PEM.
//
// It checks that each PEM field has blocks of the right type, and does not parse them.
func Kubeconfig(login KubeLogin) ([]byte, error) {
	return renderBytes("Kubeconfig", func(o *output) error {
		login.Server, login.Token = strings.Trim(login.Server, spaces), strings.Trim(login.Token, spaces)
		for _, text := range []*[]byte{&login.CA, &login.Certificate, &login.Key} {
			*text = bytes.ReplaceAll(*text, []byte("\uFEFF"), nil) // client-go skips a block that follows one.
		}
		if err := cmp.Or(login.checkServer(), login.checkCredentials(), login.checkNames()); err != nil {
			return err
		}
		file, err := YAML(login.settings())
		if err != nil { // Only the size limit can fail here.
			return fmt.Errorf("the input %w", errTooLarge)
		}
		o.bytes = file
		return nil
	})
}

func (l KubeLogin) settings() []Setting {
	optional := func(key, text string) Setting { return Setting{Key: key, Value: text, Omit: text == ""} }
	data := func(key string, value []byte) Setting { return optional(key, base64.StdEncoding.EncodeToString(value)) }
	listOfOne := func(kind, name string, fields ...Setting) Setting {
		return Setting{Key: kind + "s", Value: [][]Setting{{{Key: "name", Value: name}, {Key: kind, Value: fields}}}}
	}
	const unnamed = "default"
	cluster, user, context := cmp.Or(l.ClusterName, unnamed), cmp.Or(l.UserName, unnamed), cmp.Or(l.ContextName, unnamed)
	return []Setting{
		{Key: "apiVersion", Value: "v1"},
		{Key: "kind", Value: "Config"},
		listOfOne("cluster", cluster, Setting{Key: "server", Value: l.Server}, data("certificate-authority-data", l.CA)),
		listOfOne("user", user, data("client-certificate-data", l.Certificate), data("client-key-data", l.Key), optional("token", l.Token)),
		listOfOne("context", context, Setting{Key: "cluster", Value: cluster}, Setting{Key: "user", Value: user}, optional("namespace", l.Namespace)),
		{Key: "current-context", Value: context},
	}
}

func (l KubeLogin) checkServer() error {
	server, err := url.Parse(l.Server)
	switch {
	case err != nil, !isVisibleASCII(l.Server), server.Scheme != "https", server.Hostname() == "":
		// client-go sends no credentials over http.
		return errors.New("the Server must be an ASCII URL that starts with https://, such as https://api.example.com:6443")
	case server.User != nil, strings.ContainsAny(l.Server, "?#"):
		return errors.New("the Server cannot have a login, a query or a fragment")
	case l.SystemRoots && len(l.CA) > 0:
		return errors.New("both CA and SystemRoots are set; choose one")
	case l.SystemRoots:
		return nil
	case len(l.CA) == 0:
		return errors.New("the CA is empty; set it, or set SystemRoots if a public CA has signed the server's certificate")
	case bytes.Contains(l.CA, []byte("PRIVATE KEY-----")):
		return errors.New("the CA holds a private key, which every reader of the file would get")
	case !slices.Contains(pemTypes(l.CA), "CERTIFICATE"):
		return errors.New("the CA has no certificate in PEM; do not encode it as base64")
	}
	return nil
}

func (l KubeLogin) checkCredentials() error {
	hasPair := len(l.Certificate) > 0 || len(l.Key) > 0
	switch {
	case hasPair == (l.Token != ""):
		return errors.New("set either Token, or Certificate and Key")
	case !isVisibleASCII(l.Token):
		return errors.New("the Token must be ASCII with no white space or control character")
	case !hasPair:
		return nil
	case !slices.Contains(pemTypes(l.Certificate), "CERTIFICATE"):
		return errors.New("the Certificate has no certificate in PEM")
	case !slices.ContainsFunc(pemTypes(l.Key), isPrivateKey):
		return errors.New("the Key has no private key in PEM")
	case slices.Contains(pemTypes(l.Key), "ENCRYPTED PRIVATE KEY"), bytes.Contains(l.Key, []byte("DEK-Info:")):
		return errors.New("the Key is encrypted, and a kubeconfig has no passphrase")
	}
	return nil
}

func (l KubeLogin) checkNames() error {
	if l.Namespace != "" && !isDNSLabel(l.Namespace) {
		return errors.New("the Namespace must be at most 63 lower-case letters, digits and inner dashes")
	}
	for _, field := range []struct{ name, text string }{{"ClusterName", l.ClusterName}, {"UserName", l.UserName}, {"ContextName", l.ContextName}} {
		if err := checkRawText(field.text); err != nil {
			return fmt.Errorf("the %s %w", field.name, err)
		}
	}
	return nil
}

func pemTypes(data []byte) (types []string) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		types = append(types, block.Type)
	}
	return types
}

func isPrivateKey(pemType string) bool { return strings.HasSuffix(pemType, "PRIVATE KEY") }
