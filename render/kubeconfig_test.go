package render_test

import (
	"bytes"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/render"
)

func pemBlock(kind string) []byte {
	return []byte("-----BEGIN " + kind + "-----\n" + base64.StdEncoding.EncodeToString([]byte(marker)) + "\n-----END " + kind + "-----\n")
}

func certificateLogin() render.KubeLogin {
	return render.KubeLogin{Server: "https://api:6443", CA: pemBlock("CERTIFICATE"), Certificate: pemBlock("CERTIFICATE"), Key: pemBlock("EC PRIVATE KEY")}
}

// These bytes are stored in Secrets, so never edit them.
func TestKubeconfigKeepsItsBytes(t *testing.T) {
	login := certificateLogin()
	login.ClusterName, login.UserName, login.ContextName = "c", "u", "u@c"
	want := strings.NewReplacer("CRT", base64.StdEncoding.EncodeToString(login.CA), "KEY", base64.StdEncoding.EncodeToString(login.Key)).Replace(`apiVersion: "v1"
kind: "Config"
clusters:
  - name: "c"
    cluster:
      server: "https://api:6443"
      certificate-authority-data: "CRT"
users:
  - name: "u"
    user:
      client-certificate-data: "CRT"
      client-key-data: "KEY"
contexts:
  - name: "u@c"
    context:
      cluster: "c"
      user: "u"
current-context: "u@c"
`)
	if got, err := render.Kubeconfig(login); string(got) != want || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestKubeconfigRefusalsNameTheField(t *testing.T) {
	type login = render.KubeLogin
	for _, c := range []struct {
		says string
		edit func(*login)
	}{
		{"starts with https://", func(l *login) { l.Server = "" }},
		{"starts with https://", func(l *login) { l.Server = marker + ":6443" }},
		{"starts with https://", func(l *login) { l.Server = "http://" + marker }},
		{"starts with https://", func(l *login) { l.Server = "https://a:" + marker }},
		{"starts with https://", func(l *login) { l.Server = "https://:6443" }},
		{"cannot have a login", func(l *login) { l.Server = "https://u:" + marker + "@api" }},
		{"a query", func(l *login) { l.Server += "?" + marker }},
		{"the CA is empty", func(l *login) { l.CA = nil }},
		{"both CA and SystemRoots", func(l *login) { l.SystemRoots = true }},
		{"the CA has no certificate", func(l *login) { l.CA = base64.StdEncoding.AppendEncode(nil, l.CA) }},
		{"the CA holds a private key", func(l *login) { l.CA = append(l.CA, l.Key...) }},
		{"the CA holds a private key", func(l *login) { l.CA = append(append(l.CA, "  "...), l.Key...) }},
		{"the Key is encrypted", func(l *login) {
			l.Key = append([]byte("\ufeff"), bytes.Replace(l.Key, []byte("\n"), []byte("\nDEK-Info: x\n\n"), 1)...)
		}},
		{"set either Token", func(l *login) { l.Token = marker }},
		{"set either Token", func(l *login) { l.Certificate, l.Key = nil, nil }},
		{"the Token must be", func(l *login) { l.Certificate, l.Key, l.Token = nil, nil, "Bearer "+marker }},
		{"the Certificate has no", func(l *login) { l.Certificate, l.Key = l.Key, l.Certificate }},
		{"the Key has no", func(l *login) { l.Key = nil }},
		{"the Key is encrypted", func(l *login) { l.Key = pemBlock("ENCRYPTED PRIVATE KEY") }},
		{"the Namespace must be", func(l *login) { l.Namespace = "Shop" }},
		{"the Namespace must be", func(l *login) { l.Namespace = "shop-" }},
		{"the UserName is not valid UTF-8", func(l *login) { l.UserName = marker + "\xff" }},
		{"past 1 MiB", func(l *login) { l.CA = bytes.Repeat(l.CA, 1<<20/len(l.CA)) }},
	} {
		l := certificateLogin()
		c.edit(&l)
		_, err := render.Kubeconfig(l)
		wantRefusal(t, err, c.says)
	}
}
