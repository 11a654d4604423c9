package main

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// The earlier release rolled the pods with this annotation. A new operator needs neither
// oldAnnotation nor oldChecksum.
const oldAnnotation = "checksum/config"

func oldChecksum(password, token []byte, config map[string]string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, password, token, config)))
}

// applyPods writes the Site's Secret, ConfigMap and Deployment. The pods roll when that
// Secret, the user's token or the ConfigMap changes.
func (r *Reconciler) applyPods(ctx context.Context, site *Site) error {
	token, err := snapshot.New(r.Live).Read(ctx, site, []snapshot.Ref{{Name: site.Spec.TokenSecretName, Key: "token"}}, snapshot.ReadOptions{})
	if err != nil {
		return fmt.Errorf("spec.tokenSecretName: %w", err)
	}
	secret, err := r.Ensure(ctx, site, secretkit.Secret{
		Name: site.Name, Ownership: inherited, Data: []policy.Entry{policy.Once("password", policy.Password(32))},
	})
	if err != nil {
		return err
	}

	config := corev1ac.ConfigMap(site.Name, site.Namespace).WithData(site.Spec.Config)
	if _, err := r.OwnConfig(ctx, site, config, inherited); err != nil {
		return err
	}
	if err := r.Client.Apply(ctx, config, fieldOwner, client.ForceOwnership); err != nil {
		return fmt.Errorf("applying the ConfigMap: %w", err)
	}

	// One rollout annotation covers all three inputs. ReplacingChecksum keeps the upgrade from
	// the earlier release from restarting the pods.
	content := secret.Including(token...).IncludingDigest(digest.OfConfigMap(&corev1.ConfigMap{Data: site.Spec.Config})).
		ReplacingChecksum(oldAnnotation, oldChecksum(secret.Data["password"], token[0].Bytes(), site.Spec.Config))
	web, err := deployment(site)
	if err != nil {
		return err
	}
	if _, err := r.OwnConfig(ctx, site, web, inherited); err != nil {
		return err
	}
	if _, err := content.StampConfig(ctx, web, "content"); err != nil {
		return err
	}
	if err := r.Client.Apply(ctx, web, fieldOwner, client.ForceOwnership); err != nil {
		return fmt.Errorf("applying the Deployment: %w", err)
	}
	return nil
}

func deployment(site *Site) (*appsv1ac.DeploymentApplyConfiguration, error) {
	selector := map[string]string{"apply.example.com/site": metadata.ShortName(site.Name)}
	pods, _, err := inherited.Metadata(site)
	fromSecret := func(variable, name, key string) *corev1ac.EnvVarApplyConfiguration {
		return corev1ac.EnvVar().WithName(variable).WithValueFrom(corev1ac.EnvVarSource().WithSecretKeyRef(corev1ac.SecretKeySelector().WithName(name).WithKey(key)))
	}
	container := corev1ac.Container().WithName("web").WithImage(site.Spec.Image).
		WithEnv(fromSecret("PASSWORD", site.Name, "password"), fromSecret("TOKEN", site.Spec.TokenSecretName, "token")).
		WithEnvFrom(corev1ac.EnvFromSource().WithConfigMapRef(corev1ac.ConfigMapEnvSource().WithName(site.Name)))
	return appsv1ac.Deployment(site.Name, site.Namespace).WithSpec(appsv1ac.DeploymentSpec().
		WithSelector(metav1ac.LabelSelector().WithMatchLabels(selector)).
		WithTemplate(corev1ac.PodTemplateSpec().WithLabels(pods.Labels).WithLabels(selector).WithSpec(corev1ac.PodSpec().WithContainers(container)))), err
}
