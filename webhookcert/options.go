package webhookcert

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validation/path"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/secretkit/secretkit/pki"
)

// Options says how the API server reaches the webhook server. Set Service, and at least one of
// Validating, Mutating and CRDs.
type Options struct {
	// Service is the name of the Service in the webhooks' clientConfig. It does not have to exist.
	Service string
	// Namespace is that of the Service and the Secret. It defaults to the pod's own.
	Namespace string
	// Validating, Mutating and CRDs name the ValidatingWebhookConfigurations, the
	// MutatingWebhookConfigurations and the CustomResourceDefinitions with a conversion webhook.
	// Only their webhooks that point at Service, or at one of Hosts, get the caBundle.
	Validating, Mutating, CRDs []string
	// Hosts lists the DNS names and IP addresses of webhooks that have a URL in place of a
	// Service, as in a test or when the operator runs outside the cluster.
	Hosts []string

	// Secret is the name of the Secret with the CA. It defaults to Service + "-ca". An existing
	// Opaque Secret is taken over, with the CA in its keys ca.crt and ca.key if it has one.
	// One that has only one of the two is refused.
	Secret string
	// CAMaxAge is the age at which the CA is replaced, and defaults to a year. The age of a CA
	// that was taken over counts from then.
	CAMaxAge time.Duration
	// Lifetime is how long a replica's certificate is valid, and therefore how long a replaced CA
	// stays in a caBundle. It defaults to 24 hours. The certificate is renewed after a 24th of it.
	Lifetime time.Duration
	// Settle is how long every API server may take to load a changed caBundle. It defaults to
	// 10 seconds.
	Settle time.Duration
}

const namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// complete returns a checked copy of o, with the defaults.
func (o Options) complete() (Options, error) {
	if problems := validation.IsDNS1123Label(o.Service); len(problems) > 0 {
		return o, fmt.Errorf("set Service to the name of the webhooks' Service, without its namespace; %q is no such name", o.Service)
	}
	if o.Namespace == "" {
		own, err := os.ReadFile(namespaceFile)
		if err != nil {
			return o, fmt.Errorf("set Namespace when the operator runs outside a pod: %w", err)
		}
		o.Namespace = strings.TrimSpace(string(own))
	}
	if problems := validation.IsDNS1123Label(o.Namespace); len(problems) > 0 {
		return o, fmt.Errorf("invalid Namespace %q: %s", o.Namespace, problems[0])
	}
	o.Secret = cmp.Or(o.Secret, o.Service+"-ca")
	if problems := validation.IsDNS1123Subdomain(o.Secret); len(problems) > 0 {
		return o, fmt.Errorf("invalid Secret %q: %s", o.Secret, problems[0])
	}
	o.Hosts = append(slices.Clone(o.Hosts), o.Service+"."+o.Namespace+".svc")
	o.CAMaxAge = cmp.Or(o.CAMaxAge, 365*24*time.Hour)
	o.Lifetime = cmp.Or(o.Lifetime, 24*time.Hour)
	o.Settle = cmp.Or(o.Settle, 10*time.Second)
	return o, cmp.Or(o.checkTargets(), o.checkTimes(), o.checkHosts())
}

// retry is the pause after a failure. A long Settle must not delay the repair of a caBundle.
func (o Options) retry() time.Duration { return min(o.Settle/2, 5*time.Second) }

func (o Options) checkTargets() error {
	names := slices.Concat(o.Validating, o.Mutating, o.CRDs)
	if len(names) == 0 {
		return errors.New("set Validating, Mutating or CRDs, or no API server would trust the certificate")
	}
	for _, name := range names {
		if name == "" || strings.ContainsAny(name, ", \t\n") || len(path.IsValidPathSegmentName(name)) > 0 {
			return fmt.Errorf("%q in Validating, Mutating or CRDs is not the name of an object", name)
		}
	}
	return nil
}

func (o Options) checkTimes() error {
	if o.Settle < time.Millisecond {
		return fmt.Errorf("invalid Settle %s: it has to be at least 1ms", o.Settle)
	}
	// A certificate's dates are in whole seconds, and it has to last until the next CA has settled.
	least := max(4*o.Settle, 2*time.Second)
	if o.Lifetime < least || o.CAMaxAge < least {
		return fmt.Errorf("invalid Lifetime %s or CAMaxAge %s: with a Settle of %s, each has to be at least %s", o.Lifetime, o.CAMaxAge, o.Settle, least)
	}
	return nil
}

// checkHosts signs a certificate with a CA that is thrown away.
func (o Options) checkHosts() error {
	ctx := context.Background()
	ca, err := pki.CA{CommonName: o.Service}.Entry().Group.Generate(ctx, nil, nil)
	if err == nil {
		_, err = issue(ctx, ca, o, time.Now())
	}
	return err
}
