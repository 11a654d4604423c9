package rule

import (
	"encoding/base64"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// copiesCA copies a CA somewhere, and then replaces it.
func copiesCA(name string, id state.ID, field, text, place string) situation {
	return situation{name: name, findings: "consistent:" + place, script: script(
		sets(authority, "data.ca.crt", oldCA.certPEM), sets(id, field, text), sets(authority, "data.ca.crt", newCA.certPEM),
	)}
}

var (
	staleBundle = copiesCA("a ConfigMap keeps a replaced CA", settings, "data.ca.crt", oldCA.certPEM, "ConfigMap/<owner>:data.ca.crt")
	webhooks    = state.ID{Kind: "ValidatingWebhookConfiguration", Name: "main"}
	otherLeaf   = issue(newCA, false, day, nil)
)

func caBundle(ca *keyPair) string { return base64.StdEncoding.EncodeToString([]byte(ca.certPEM)) }

var wrongCA = situation{
	name: "the CA beside a leaf did not sign it", findings: "consistent:Secret/<owner>-auth:data.tls.crt",
	script: script(sets(authority, "data.ca.crt", oldCA.certPEM), sets(auth, "data.tls.crt", oldLeaf.certPEM, "data.ca.crt", newCA.certPEM)),
}

var _ = table(derivedValues, []situation{
	staleBundle,
	staleBundle.then(sets(settings, "data.ca.crt", oldCA.certPEM+newCA.certPEM)).passes("beside the new one"),
	staleBundle.dismissed("beside-the-new", "another key has the new one").then(sets(settings, "data.next.crt", newCA.certPEM)),
	copiesCA("one webhook keeps a replaced CA", webhooks, "webhooks[1].clientConfig.caBundle", caBundle(oldCA), "ValidatingWebhookConfiguration/<owner>:webhooks").
		then(sets(webhooks, "webhooks[0].clientConfig.caBundle", caBundle(newCA))),
	{
		name:   "a copy changes to another CA, and its origin stays",
		script: script(sets(authority, "data.ca.crt", oldCA.certPEM), stores("ca.crt", oldCA.certPEM), stores("ca.crt", newCA.certPEM)),
	},
	{
		name: "a keystore keeps a replaced leaf", findings: "consistent:Secret/<owner>-auth:data.keystore.p12",
		script: script(stores("tls.crt", newLeaf.certPEM), stores("keystore.p12", keystoreOf(newLeaf, oldPassword)), stores("tls.crt", otherLeaf.certPEM)),
	},
	copiesCA("a variable keeps a replaced CA", server, container+"env[0].value", oldCA.certPEM, "Deployment/<owner>:spec.template.spec.containers.env"),
	wrongCA,
	wrongCA.then(sets(auth, "data.ca.crt", absent, "data.client-ca.crt", newCA.certPEM)).passes("it is named for the clients"),
	wrongCA.then(sets(secret("main-client"), "data.tls.crt", newLeaf.certPEM)).passes("it is that of the peers"),
})
