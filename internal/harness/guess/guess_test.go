package guess_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/guess"
)

func TestGuesses(t *testing.T) {
	const certificate = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"
	words := strings.Fields
	for name, tc := range map[string]struct {
		guess   func(string) bool
		yes, no []string
	}{
		"Password":             {guess.Password, words("password DB_PASS apiKey tls.key .dockerconfigjson"), words("token-url username publicKey tls.crt")},
		"PublicKey":            {guess.PublicKey, words("username ca.crt client-id clientID db"), words("password valid mongodb")},
		"HashKey":              {guess.HashKey, words("password-hash hashedPassword htpasswd"), words("password hash-rounds")},
		"SaltKey":              {guess.SaltKey, words("salt SALT_V2"), words("password")},
		"ConfidentialVariable": {guess.ConfidentialVariable, words("VAULT_TOKEN_FILE PGPASSWORD"), words("HOME LOG_LEVEL")},
		"Essential":            {guess.Essential, words("HOST db-port username jdbc.url tls.crt"), words("ca.crt support ghost")},
		"KeystorePassword":     {guess.KeystorePassword, words("keystore.password ca.p12-passphrase"), words("password keystore.p12")},
		"PEMKey":               {guess.PEMKey, words("ca.crt key.pem tls.key"), words("caBundle api.key")},
		"Earlier":              {guess.Earlier, words("data.ca.crt.previous data.old-ca.crt data.ca-2026-05-04.crt"), words("data.ca.crt data.gold")},
		"DigestVariable":       {guess.DigestVariable, words("CONFIG_HASH SECRET_SHA256"), words("SHARD_COUNT")},
		"NamesSecret": {
			guess.NamesSecret, words("spec.secretName spec.writeConnectionSecretToRef.name spec.tlsSecret spec.passwordSecretKeyRef.name spec.imagePullSecrets[0].name spec.secrets[1]"),
			words("spec.secretStoreRef.name spec.secretRef.key spec.secretTemplate spec.name"),
		},
		"NamesCredential": {guess.NamesCredential, words("spec.passwordRef.name spec.credentialsFrom.name spec.tlsName"), words("spec.configMapRef.name spec.username")},
		"Optional":        {guess.Optional, words("spec.optionalSecret spec.overridesSecretName"), words("spec.secretName")},
		"StandardLabel":   {guess.StandardLabel, words("labels.app labels.app.kubernetes.io/name"), words("labels.team spec.labels.app")},
		"Required":        {guess.Required, words("HOST PGPORT CLIENT_SECRET password tls.key"), words("SMTP_HOST AWS_SESSION_TOKEN ca.crt")},
		"PeersCA":         {guess.PeersCA, words("data.client-ca.crt"), words("data.ca.crt")},
		"NamesKey":        {guess.NamesKey, words("key passwordKey keyName"), words("keyspace name")},
		"FreeText":        {guess.FreeText, words(".spec.username .spec.admin.password"), words(".spec.passwordLength .spec.image")},
		"Address":         {guess.Address, words(".spec.host .spec.vault.url"), words(".spec.hostPath")},
		"ForAllObjects":   {guess.ForAllObjects, []string{"", "spec.", "spec.inheritedMetadata.", "spec.common", "spec.secretTemplate.metadata."}, words("spec.tls. spec.pod spec.users[0].")},
		"Inherited":       {guess.Inherited, words("spec.inheritMetadata. spec.common"), words("spec. spec.extra")},
		"Reloader":        {guess.Reloader, words("annotations.secret.reloader.stakater.com/reload"), words("spec.reloader annotations.team")},
		"SecretTrouble":   {guess.SecretTrouble, []string{"SecretNotFound", `no key "ca"`, "401 Unauthorized"}, []string{"", "NoPods", "keyspace is being created"}},
		"Port":            {guess.Port, words("data.port data.PGPORT data.DB_PORT"), words("data.transport data.ports")},
		"LoginPassword":   {guess.LoginPassword, words("data.password data.PGPASSWORD data.DB_PASSWORD"), words("data.admin-password data.token")},
		"Alphanumeric":    {guess.Alphanumeric, words("x7Kq"), []string{"", "a/b"}},
		"FailedPhase":     {guess.FailedPhase, words("Failed error"), words("Running Pending")},
		"Counter":         {guess.Counter, words("status.observedGeneration annotations.resource-version"), words("spec.version")},
		"Readiness":       {guess.Readiness, words("status.conditions[Ready].status status.conditions[Synced].status"), words("status.conditions[BackupReady].status status.phase")},
		"AboutSecrets":    {guess.AboutSecrets, words("spec.tls.enabled spec.users[0].name spec.clientCA Certificate"), words("spec.capacity spec.keyspace spec.replicas")},
		"NearSecrets":     {guess.NearSecrets, words("labels.team spec.inherited.annotations.a spec.passwordRef"), words("spec.podLabels.team spec.service.annotations.a spec.replicas")},
		"Policy":          {guess.Policy, words("spec.deletionPolicy spec.keepSecrets spec.suspend"), words("spec.imagePullPolicy spec.keepAlive spec.policy.length")},
		"PlainWord":       {guess.PlainWord, words("changeme Secret ADMIN 10.0.0.1 ***"), words("hunter2 correct-horse qZxWvB")},
		"Algorithm":       {guess.Algorithm, words("RSA2048 ecdsa-p256 P-384 Ed25519"), words("fast echo 2048")},
		"Number":          {guess.Number, words("0 42"), []string{"", "4.2", "v1"}},
		"Derived":         {guess.Derived, words("42 5d41402a XUFAKrxLKna= 2026-05-04T12:00:00Z ‹random›"), words("payments v1.2.3")},
		"Identifier":      {guess.Identifier, words("max_connections sslMode LOG_LEVEL"), words("x7Kq9Zp2 5d41402a")},
		"RandomWord":      {guess.RandomWord, words("42 5d41402a xkcdq"), words("auth postgres dockerconfigjson")},
		"Repetitive":      {guess.Repetitive, words("aaaaaa abcabc 密密密密"), words("abcd")},
		"PublicPEM":       {guess.PublicPEM, []string{certificate, certificate + certificate}, []string{certificate + strings.ReplaceAll(certificate, "CERTIFICATE", "PRIVATE KEY")}},
		"Log":             {guess.Log, words(`[{"at":"2026-05-04T12:00:00Z"}]`), words(`{"team":"a"} 2026-05-04T12:00:00Z at="2026-05-04T12:00:00Z"`)},
	} {
		for want, texts := range map[bool][]string{true: tc.yes, false: tc.no} {
			for _, text := range texts {
				if tc.guess(text) != want {
					t.Errorf("%s(%q) is not %t", name, text, want)
				}
			}
		}
	}
}

func TestPrivateKeyOf(t *testing.T) {
	for certificate, want := range map[string]string{"tls.crt": "tls.key", "cert.pem": "key.pem", "server-cert": "server-key"} {
		if got := guess.PrivateKeyOf(certificate); got != want {
			t.Errorf("%s: got %s, want %s", certificate, got, want)
		}
	}
}

func TestOnlyTheEndOfAKeyMakesItAPassword(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		prefix := rapid.StringMatching(`((user|ca|token|public|[a-z]{1,8})[-_.])*`).Draw(t, "prefix")
		end := rapid.SampledFrom([]string{"password", "TOKEN", "secret", "username", "url", "port"}).Draw(t, "end")
		if got, want := guess.Password(prefix+end), guess.Password(end); got != want {
			t.Fatalf("got %t, and without the prefix %t", got, want)
		}
	})
}

func TestAllVersionsOfANameHaveOneUnversionedForm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"main", "main-auth", "shop.tls"}).Draw(t, "name")
		version := rapid.StringMatching(`-([0-9a-f]{8,10}|v[0-9]{1,3}|[bcdfg2456789]{5})`).Draw(t, "version")
		if got := guess.Unversioned(name + version); got != name {
			t.Fatalf("got %q", got)
		}
	})
}
