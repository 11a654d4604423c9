package main

import (
	"fmt"
	"net"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/secretkit/secretkit/metadata"
)

// serverNames returns the names in the server's certificate.
func serverNames(c *Cluster) ([]string, error) {
	service := metadata.ShortName(c.Name)
	names := []string{service, service + "." + c.Namespace, service + "." + c.Namespace + ".svc"}
	for i, name := range c.Spec.Certificates.DNSNames {
		name = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(name)), ".")
		if net.ParseIP(name) != nil {
			return nil, fmt.Errorf("spec.certificates.dnsNames[%d]: %q is an IP address, which no client matches against a DNS name", i, name)
		}
		if len(validation.IsDNS1123Subdomain(strings.TrimPrefix(name, "*."))) > 0 {
			return nil, fmt.Errorf("spec.certificates.dnsNames[%d]: %q is not a DNS name such as db.example.com or *.example.com", i, name)
		}
		names = append(names, name)
	}
	return names, nil
}

// validate checks the spec up front, so that a bad spec fails before any Secret is written.
func validate(c *Cluster) error {
	if name := c.Spec.Certificates.CASecretName; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("spec.certificates.caSecretName: %q is not the name of a Secret in this namespace", name)
	}
	for _, role := range []string{roleServer, roleReplication, roleApp, roleSuperuser} {
		if name := c.secretName(role); name == c.Spec.Certificates.CASecretName {
			return fmt.Errorf("spec.certificates.caSecretName: the operator writes secret %s; keep the CA under another name", name)
		}
	}
	_, _, err := metadata.Merge(
		metadata.Layer{Name: "spec.inheritedMetadata", Set: c.Spec.InheritedMetadata},
		metadata.Layer{Name: "spec.certificates.secretTemplate", Set: c.Spec.Certificates.SecretTemplate},
	)
	return err
}
