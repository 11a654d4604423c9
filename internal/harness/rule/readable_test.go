package rule

import (
	"encoding/base64"
	"net/url"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/secretkit/secretkit/internal/harness/content"
)

const punctuated = "Pw7k4711Q@a/b#c"

func stores(key, text string) func(*run) { return sets(auth, "data."+key, text) }

var _ = table(misreadPasswords, []situation{
	{name: "a URI is joined", with: sourceIs(punctuated), script: stores("uri", "db://app:"+punctuated+"@db/shop"), findings: "readable:Secret/<owner>-auth:data.uri"},
	{name: "a URI is escaped", with: sourceIs(punctuated), script: stores("uri", "db://"+url.UserPassword("app", punctuated).String()+"@db/shop")},
	{name: "a file named like a password has the password", script: script(stores("password", "Pw7k4711Q"), stores("pgpass", "*:app:Pw7k4711Q"), stores("uri", "db://app:Pw7k4711Q@db"))},
	{
		name: "the kubelet joins a URI", with: sourceIs(punctuated), findings: "readable:Deployment/<owner>:spec.template.spec.containers.env",
		script: script(refersTo(login.Name, "password"), sets(server,
			container+"env[0].name", "PASSWORD", container+"env[1].name", "URL", container+"env[1].value", "db://app:$(PASSWORD)@db/shop")),
	},
})

func keystoreOf(pair *keyPair, password string) string {
	store, err := pkcs12.Modern.WithIterations(1).Encode(pair.key, content.Certificates(pair.certPEM)[0], nil, password)
	if err != nil {
		panic(err)
	}
	return string(store)
}

func malformed(name, key, text string) situation {
	return situation{name: name, script: script(stores("port", "5432"), stores(key, text)), findings: "readable:Secret/<owner>-auth:data." + key}
}

var emptyHost = malformed("the host is empty", "host", "")

var _ = table(malformedValues, []situation{
	emptyHost,
	{name: "an optional key is empty", script: stores("ca.crt", "")},
	malformed("a password is a format", "dsn", "password=a%!b(MISSING)"),
	malformed("a password is encoded twice", "password", base64.StdEncoding.EncodeToString([]byte(oldPassword))),
	malformed("a certificate is encoded twice", "ca.crt", base64.StdEncoding.EncodeToString([]byte(oldCA.certPEM))),
	malformed("a pull secret is Opaque", ".dockerconfigjson", "{}").after(sets(auth, "type", "Opaque")),
	malformed("a keystore has another password", "keystore.p12", keystoreOf(oldLeaf, "never-stored")).after(stores("keystore.password", newPassword)),
	{name: "a keystore has its password", script: script(stores("keystore.p12", keystoreOf(oldLeaf, newPassword)), stores("keystore.password", newPassword))},
	{name: "a keystore's password is unknown", script: stores("keystore.p12", keystoreOf(oldLeaf, "never-stored"))},
	malformed("a keystore has the earlier password", "keystore.p12", keystoreOf(oldLeaf, oldPassword)).then(otherSets(login, "data.password", newPassword)),
	emptyHost.dismissed("not-finished", "it is not ready").then(func(r *run) { r.notReady("NoAddress") }),
	emptyHost.dismissed("placeholder", "so is the rest").then(sets(auth, "data.port", absent, "data.ca.crt", "")),
	malformed("the password is empty", "password", "").dismissed("as-supplied", "so is the source's").using(sourceIs("")),
})
