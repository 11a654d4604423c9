package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"
)

// vaultOptions come from the operator's flags and environment, never from a resource.
type vaultOptions struct {
	address, mount, tokenFile string
	timeout                   time.Duration
}

// vault is a Store on a KV v2 engine.
type vault struct {
	vaultOptions
	client *api.Client
}

// newVault validates the options and returns a client, without making a request. TLS settings
// and the Vault namespace come from the usual environment variables, such as VAULT_CACERT.
func newVault(opts vaultOptions) (*vault, error) {
	opts.address = strings.TrimSpace(cmp.Or(opts.address, os.Getenv(api.EnvVaultAddress)))
	opts.mount = strings.Trim(opts.mount, "/ ")
	switch u, err := url.Parse(opts.address); {
	case opts.address == "":
		return nil, errors.New("no Vault address: set --vault-address or VAULT_ADDR")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the Vault address is not a URL like https://vault.example.com:8200")
	case !plainPath.MatchString(opts.mount):
		return nil, fmt.Errorf("--vault-mount %q is not a plain path like secret", opts.mount)
	case opts.timeout <= 0:
		return nil, errors.New("--vault-timeout must be more than zero")
	}

	config := api.DefaultConfig()
	if config.Error != nil {
		return nil, fmt.Errorf("reading the VAULT_ variables: %w", config.Error)
	}
	config.Address = opts.address
	config.AgentAddress = "" // It would take precedence over Address.
	config.Timeout = opts.timeout
	config.MaxRetries = 0 // A retry has to read again first, so leave retries to the controller.
	client, err := api.NewClient(config)
	if err != nil {
		return nil, err
	}
	client.SetWrappingLookupFunc(func(_, _ string) string { return "" }) // ignore VAULT_WRAP_TTL
	v := &vault{opts, client}
	if err := v.loadToken(); err != nil {
		return nil, err
	}
	return v, nil
}

// loadToken runs before each request, so a new token needs no restart.
func (v *vault) loadToken() error {
	token := os.Getenv(api.EnvVaultToken)
	if v.tokenFile != "" {
		content, err := os.ReadFile(v.tokenFile)
		if err != nil {
			return fmt.Errorf("reading the Vault token: %w", err)
		}
		token = strings.TrimPrefix(string(content), "\ufeff")
	}
	token = strings.TrimSpace(token)
	switch {
	case token == "":
		return errors.New("no Vault token: put one in --vault-token-file or VAULT_TOKEN")
	case strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("the Vault token is not one line of ASCII")
	}
	v.client.SetToken(token)
	return nil
}

// get decodes a response with status 200 or 404 into reply. found is false for 404.
func (v *vault) get(ctx context.Context, path string, reply any) (found bool, err error) {
	if err := v.loadToken(); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, v.timeout) // Raw reads ignore the client's timeout.
	defer cancel()
	resp, err := v.client.Logical().ReadRawWithContext(ctx, path)
	if resp == nil {
		return false, describe(err)
	}
	defer resp.Body.Close()
	if err != nil && resp.StatusCode != http.StatusNotFound {
		return false, describe(err)
	}
	if err := json.NewDecoder(resp.Body).Decode(reply); err != nil {
		return false, describe(err)
	}
	return resp.StatusCode == http.StatusOK, nil
}

// put writes body to path. It succeeds only if Vault's response names the stored version.
func (v *vault) put(ctx context.Context, path string, body map[string]any) error {
	if err := v.loadToken(); err != nil {
		return err
	}
	reply, err := v.client.Logical().WriteWithContext(ctx, path, body)
	if err != nil || reply == nil || reply.Data["version"] == nil {
		return describe(err)
	}
	return nil
}

// describe replaces a client error with one that is safe to show. The client's errors quote
// the response, and a response from Vault or a proxy can quote secret values.
func describe(err error) error {
	var (
		refusal *api.ResponseError
		network *net.OpError
		cert    *tls.CertificateVerificationError
	)
	switch {
	case errors.As(err, &refusal):
		return describeRefusal(refusal)
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("no reply from Vault within --vault-timeout")
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.As(err, &network):
		return network
	case errors.As(err, &cert):
		return cert
	case errors.Is(err, http.ErrSchemeMismatch):
		return http.ErrSchemeMismatch
	}
	return errors.New("the reply was lost, or is not Vault's")
}

func describeRefusal(e *api.ResponseError) error {
	says := func(s string) bool { return strings.Contains(strings.Join(e.Errors, "\n"), s) }
	cause := "see Vault's log"
	switch {
	case e.StatusCode == http.StatusBadRequest && says("check-and-set parameter did not match"):
		return ErrConflict
	case e.StatusCode == http.StatusForbidden:
		cause = "the token has expired, or its policy lacks read, create or update on this path"
	case e.StatusCode == http.StatusServiceUnavailable && says("sealed"):
		cause = "Vault is sealed"
	}
	return fmt.Errorf("status %d %s: %s", e.StatusCode, http.StatusText(e.StatusCode), cause)
}
