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

// publisherManager is the publisher's name as a writer. It keeps Prune from deleting other
// Secrets that a CA Secret may own.
const publisherManager = "publisher"

// Publisher maintains a copy named NAME-public of each Secret that has publishLabel. The copy
// holds only ca.crt. The source Secret owns the copy, and is never written.
type Publisher struct {
	// Secrets writes the copies. The Publisher also uses its clients and its recorder.
	Secrets *secretkit.Writer
}

// SetupWithManager adds the controller to mgr. A source Secret is enqueued when it or its copy
// changes.
func (p *Publisher) SetupWithManager(mgr ctrl.Manager) error {
	// Use a second cache. The manager's cache holds only the operator's own Secrets, but users
	// may label their Secrets too.
	labelled, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{publishLabel: "true"}),
		DefaultTransform: func(obj any) (any, error) {
			if secret, ok := obj.(*metav1.PartialObjectMetadata); ok {
				// kubectl apply copies the private key into an annotation.
				secret.Annotations = nil
				secret.ManagedFields = nil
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

// Reconcile writes the copy of one Secret, or deletes the copy if the label was removed.
func (p *Publisher) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	secrets := snapshot.New(p.Secrets.Live)
	ca := &corev1.Secret{}
	err := secrets.Get(ctx, req.NamespacedName, ca)
	if err != nil || ca.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // The garbage collector deletes the copy.
	}
	if ca.Labels[publishLabel] == "true" {
		err = p.publish(ctx, secrets, ca)
	} else {
		_, err = p.Secrets.Cleaner(ca.Namespace).Prune(ctx, ca, ownership.PruneOptions{Manager: publisherManager})
	}
	out := outcome.Of(ctx, err, outcome.Options{RetryAfter: time.Minute})
	if c := out.Condition; c.Status == metav1.ConditionFalse {
		// A Secret has no status, so report the condition as an event.
		p.Secrets.Recorder.Eventf(ca, nil, corev1.EventTypeWarning, c.Reason, "Publish", "%.1024s", c.Message)
	}
	return out.Result, out.Err
}

func (p *Publisher) publish(ctx context.Context, secrets *snapshot.Reader, ca *corev1.Secret) error {
	key := pki.CACert
	if len(ca.Data[pki.CACert]) == 0 && len(ca.Data[corev1.TLSCertKey]) > 0 {
		key = corev1.TLSCertKey
	}
	// These errors need no retry. Only an edit of the source fixes them, and that enqueues it.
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
			// Inherit no annotations. The library filters out kubectl's
			// last-applied-configuration, but another tool may also copy the source's private
			// key into an annotation.
			Inherit: metadata.Filter{Labels: []string{"*"}},
			Fixed:   metadata.Set{Labels: map[string]string{publishLabel: "false", roleLabel: "ca-public"}},
			Manager: publisherManager,
		},
		Data: []policy.Entry{policy.Always(pki.CACert, policy.Literal(certs))},
	})
	return err
}
