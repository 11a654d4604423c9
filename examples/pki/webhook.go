package main

import (
	"context"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// validator refuses a spec with a mistake that the CRD's schema cannot see. The webhook's
// matchConditions in config/deploy.yaml keep all other updates away from it.
type validator struct{}

func (validator) ValidateCreate(ctx context.Context, c *Cluster) (admission.Warnings, error) {
	if strings.TrimSpace(c.Spec.TrustedCAs) != "" {
		if _, err := pki.CertificatesPEM(policy.Data{"spec.trustedCAs": []byte(c.Spec.TrustedCAs)}, "spec.trustedCAs"); err != nil {
			return nil, err
		}
	}
	// Render the clients' Secret in memory, with a stand-in for the password and the bundle.
	standIn := policy.Text("stand-in")
	if _, err := policy.Decide(ctx, policy.Stored{}, clientSecret(c, standIn, policy.Always(pki.CACert, standIn)).Data); err != nil {
		return nil, fmt.Errorf("spec.clientTemplates: %w", err)
	}
	return nil, nil
}

func (v validator) ValidateUpdate(ctx context.Context, _, c *Cluster) (admission.Warnings, error) {
	return v.ValidateCreate(ctx, c)
}

func (validator) ValidateDelete(context.Context, *Cluster) (admission.Warnings, error) {
	return nil, nil
}
