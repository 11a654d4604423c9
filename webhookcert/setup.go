package webhookcert

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// RotateAnnotation asks for a new CA. Set it on the Secret, to a new value each time.
const RotateAnnotation = "secretkit/rotate-ca"

// Setup gives the manager's webhook server a certificate, and adds the readiness check
// "webhookcert". Call it once, before mgr.Start. It makes no request: the work begins when the
// manager starts, on every replica and before the caches sync. Problems are logged and retried.
//
// The server's TLSOpts stay in force, and its CertDir is no longer read for a certificate. Setup
// returns an error if the TLSOpts already provide one, or if the server is not from
// webhook.NewServer; see [SetupCustom]. It does nothing for a server that a negative Port disables.
func Setup(mgr manager.Manager, opts Options) error {
	server, ok := mgr.GetWebhookServer().(*webhook.DefaultServer)
	if !ok {
		return fmt.Errorf("webhookcert: the manager's webhook server is a %T; call SetupCustom, and give its result to that server", mgr.GetWebhookServer())
	}
	if server.Options.Port < 0 {
		return nil
	}
	var config tls.Config
	for _, apply := range server.Options.TLSOpts {
		apply(&config)
	}
	if config.GetCertificate != nil || len(config.Certificates) > 0 {
		return errors.New("webhookcert: the webhook server's TLSOpts already provide a certificate; remove that option, and call Setup only once")
	}
	get, err := addReplica(mgr, opts, "webhookcert")
	if err != nil {
		return err
	}
	// kubebuilder's scaffold gives the same slice to the metrics server.
	server.Options.TLSOpts = append(slices.Clip(server.Options.TLSOpts), func(c *tls.Config) { c.GetCertificate = get })
	return nil
}

// SetupCustom is like [Setup] for a server of your own. It leaves the manager's webhook server
// alone, and returns the function to set as GetCertificate in your server's tls.Config.
// Call it once for each Service. Its readiness check is named "webhookcert-" + opts.Service.
func SetupCustom(mgr manager.Manager, opts Options) (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	// The manager silently replaces a check that has the same name.
	return addReplica(mgr, opts, "webhookcert-"+opts.Service)
}

func addReplica(mgr manager.Manager, opts Options, check string) (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, fmt.Errorf("webhookcert: %w", err)
	}
	c, err := newClient(mgr.GetConfig())
	if err != nil {
		return nil, fmt.Errorf("webhookcert: %w", err)
	}
	r := newReplica(c, opts)
	if err := mgr.AddReadyzCheck(check, r.ready); err != nil {
		return nil, fmt.Errorf("webhookcert: set it up before the manager starts: %w", err)
	}
	log := mgr.GetLogger().WithName("webhookcert")
	if err := mgr.Add(early{webhook.NewServer(webhook.Options{}), r, log}); err != nil {
		return nil, fmt.Errorf("webhookcert: %w", err)
	}
	return r.certificate, nil
}

// early runs a replica as a webhook.Server, which the manager starts before its caches and stops
// after them. Any other runnable waits for the caches, which may wait for a conversion webhook.
type early struct {
	webhook.Server // It is never started.
	replica        *replica
	log            logr.Logger
}

func (e early) Start(ctx context.Context) error {
	e.replica.run(logr.NewContext(ctx, e.log))
	return nil
}
