package main

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// vaultEntry is the latest version at a KV v2 path.
type vaultEntry struct {
	Data     map[string]string `json:"data"`
	Metadata struct {
		Version int `json:"version"`
	} `json:"metadata"`
}

func pushSteps(s *demo) {
	address, token, tokenFile := s.freeAddress(), rand.Text(), filepath.Join(s.dir, "token")
	s.must(os.WriteFile(tokenFile, []byte(token), 0o600))
	vault := s.start("vault", "server", "-dev", "-dev-no-store-token", "-dev-listen-address="+address, "-dev-root-token-id="+token)
	s.await("Vault to start", func() bool { return strings.Contains(vault.output(), "Unseal Key") })

	operator := s.operator("push", "--vault-address=http://"+address, "--vault-token-file="+tokenFile)
	password := named("push.example.com/v1", "Push", "shop", "db-password")
	stored := func() vaultEntry {
		s.awaitReason(password, "Reconciled")
		s.awaitReason(named("push.example.com/v1", "Push", "shop", "db-endpoint"), "Reconciled")
		operator.settle()
		body, err := s.fetch("http://"+address+"/v1/secret/data/shop/db/app", http.Header{"X-Vault-Token": {token}})
		s.must(err)
		var reply struct {
			Data vaultEntry `json:"data"`
		}
		s.must(json.Unmarshal(body, &reply))
		return reply.Data
	}

	s.step("Create two Pushes to one path of a real Vault: a generated password, and a Secret's keys.")
	s.createSample("shop")
	first := stored()
	s.claim(first.Data["password"] != "" && first.Data["host"] == "db.example.com" && first.Metadata.Version == 2,
		"both arrived, in one write each")

	s.step("Restart the operator.")
	operator.restart()
	s.claim(stored().Metadata.Version == 2, "it reconciled, and Vault has no new version")

	s.step("Delete the password's Push, and create it again.")
	s.must(s.client.Delete(s.ctx, password.DeepCopy()))
	s.create("shop", s.manifests("sample.yaml")[0])
	s.claim(stored().Data["password"] == first.Data["password"], "the password in Vault stands")

	s.step("Edit the host in the Secret, whose Push has the policy Replace.")
	s.patch(named("v1", "Secret", "shop", "db-endpoint"), `{"stringData":{"host":"db2.example.com"}}`)
	s.await("the new host", func() bool { return stored().Data["host"] == "db2.example.com" })
	last := stored()
	s.claim(last.Metadata.Version == 3 && last.Data["password"] == first.Data["password"], "one write changed the host, and left the password")
}
