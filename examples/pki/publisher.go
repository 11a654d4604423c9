package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// +kubebuilder:rbac:groups="",resources=secrets/finalizers,verbs=update

// publisherManager keeps Prune away from whatever else a CA Secret may own.
const publisherManager = "publisher"

// Publisher keeps, for each Secret with publishLabel, a copy named NAME-public
// that holds ca.crt alone. The source owns its copy, and is never written.
type Publisher struct {
	// Secrets also lends its clients and its recorder.
	Secrets *secretkit.Writer
}

// SetupWithManager wakes the publisher when a labelled Secret or a copy changes.
func (p *Publisher) SetupWithManager(mgr ctrl.Manager) error {
	// The manager's cache holds only our own Secrets, and a user may label theirs.
	labelled, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{publishLabel: "true"}),
		DefaultTransform: func(obj any) (any, error) {
			if secret, ok := obj.(*metav1.PartialObjectMetadata); ok {
				secret.Annotations, secret.ManagedFields = nil, nil // kubectl apply puts the key in an annotation
			}
			return obj, nil
		},
	})
	if err != nil {
		return err
	}
	if err := mgr.Add(labelled); err != nil {
		return err
	}
	owner, err := ownership.EnqueueOwner(mgr.GetScheme(), &corev1.Secret{})
	if err != nil {
		return err
	}
	secrets := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	return ctrl.NewControllerManagedBy(mgr).Named("publisher").
		WatchesRawSource(source.Kind[client.Object](labelled, secrets, &handler.EnqueueRequestForObject{})).
		Watches(&corev1.Secret{}, owner).Complete(p)
}

// Reconcile publishes one Secret, or withdraws its copy once the label is gone.
func (p *Publisher) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secrets, ca := snapshot.New(p.Secrets.Live), &corev1.Secret{}
	err := secrets.Get(ctx, req.NamespacedName, ca)
	if err != nil || ca.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // the garbage collector takes the copy
	}
	if ca.Labels[publishLabel] == "true" {
		err = p.publish(ctx, secrets, ca)
	} else {
		_, err = p.Secrets.Cleaner(ca.Namespace).Prune(ctx, ca, ownership.PruneOptions{Manager: publisherManager})
	}
	out := outcome.Of(ctx, err, outcome.Options{RetryAfter: time.Minute})
	if c := out.Condition; c.Status == metav1.ConditionFalse {
		// A Secret has no status to hold the condition.
		p.Secrets.Recorder.Eventf(ca, nil, corev1.EventTypeWarning, c.Reason, "Publish", "%.1024s", c.Message)
	}
	return out.Result, out.Err
}

func (p *Publisher) publish(ctx context.Context, secrets *snapshot.Reader, ca *corev1.Secret) error {
	key := pki.CACert
	if len(ca.Data[pki.CACert]) == 0 && len(ca.Data[corev1.TLSCertKey]) > 0 {
		key = corev1.TLSCertKey
	}
	// Only an edit of the source can put these errors right, and that wakes us.
	values, err := secrets.Read(ctx, ca, []snapshot.Ref{{Name: ca.Name, Key: key}}, snapshot.ReadOptions{})
	if err != nil {
		return outcome.InvalidInput(err)
	}
	certs, err := pki.CertificatesPEM(policy.Data{key: []byte(values[0].Text())}, key)
	if err != nil {
		return outcome.InvalidInput(fmt.Errorf("secret %s: %w", ca.Name, err))
	}
	_, err = p.Secrets.Ensure(ctx, ca, secretkit.Secret{
		Name: metadata.Name(ca.Name + "-public"),
		Ownership: ownership.Options{
			// No annotations. The library holds back kubectl's copy of the source,
			// but any other tool may keep one there too.
			Inherit: metadata.Filter{Labels: []string{"*"}},
			Fixed:   metadata.Set{Labels: map[string]string{publishLabel: "false", roleLabel: "ca-public"}},
			Manager: publisherManager,
		},
		Data: []policy.Entry{policy.Always(pki.CACert, policy.Literal(certs))},
	})
	return err
}
