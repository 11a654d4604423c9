package render_test

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"pgregory.net/rapid"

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

func TestClientGoLoadsExactlyTheLogin(t *testing.T) {
	name := rapid.OneOf(
		rapid.String().Filter(func(s string) bool { return !strings.Contains(s, "\x00") }),
		rapid.SampledFrom([]string{"", "no", "0123", "null", "*a", "x\"\n    exec:\n      command: id", "a\u2028b🔑"}),
	)
	rapid.Check(t, func(t *rapid.T) {
		login := certificateLogin()
		server := rapid.SampledFrom([]string{"https://api", "https://[::1]:6443", "https://proxy/k8s/c-1"}).Draw(t, "server")
		token := rapid.StringMatching(`[!-~]{0,12}`).Draw(t, "token")
		padding := rapid.SampledFrom([]string{"", "\n", " \r\n"}).Draw(t, "padding")
		login.Server, login.Token = server+padding, token+padding
		if token != "" {
			login.Certificate, login.Key = nil, nil
		}
		login.Namespace = rapid.SampledFrom([]string{"", "shop", "123", "no", "1e3"}).Draw(t, "namespace")
		login.ClusterName, login.UserName, login.ContextName = name.Draw(t, "cluster"), name.Draw(t, "user"), name.Draw(t, "context")

		file, err := render.Kubeconfig(login)
		if err != nil {
			t.Fatal(err)
		}
		got, err := clientcmd.Load(file)
		if err == nil {
			err = clientcmd.Validate(*got)
		}
		if err != nil {
			t.Fatalf("%v\n%s", err, file)
		}
		cluster, user, context := cmp.Or(login.ClusterName, "default"), cmp.Or(login.UserName, "default"), cmp.Or(login.ContextName, "default")
		want := &clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{cluster: {Server: server, CertificateAuthorityData: login.CA}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {ClientCertificateData: login.Certificate, ClientKeyData: login.Key, Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{context: {Cluster: cluster, AuthInfo: user, Namespace: login.Namespace}},
			CurrentContext: context,
		}
		if d := gocmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
			t.Fatalf("config (-given +loaded):\n%s", d)
		}
	})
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
