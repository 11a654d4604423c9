package kubetest_test

import (
	"cmp"
	"encoding/pem"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/render"
)

func TestClientGoLoadsExactlyTheLogin(t *testing.T) {
	block := func(kind, content string) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(content)})
	}
	name := rapid.OneOf(
		rapid.String().Filter(func(s string) bool { return !strings.Contains(s, "\x00") }),
		rapid.SampledFrom([]string{"", "no", "0123", "null", "*a", "x\"\n    exec:\n      command: id", "a\u2028b🔑"}),
	)
	rapid.Check(t, func(t *rapid.T) {
		login := render.KubeLogin{CA: block("CERTIFICATE", "ca"), Certificate: block("CERTIFICATE", "leaf"), Key: block("PRIVATE KEY", "key")}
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
