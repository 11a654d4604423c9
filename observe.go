package secretkit

import (
	"context"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// An observer reports writes to the log, the event recorder and the metrics. The recorder
// and the metrics may be nil.
type observer struct {
	recorder events.EventRecorder
	metrics  *Metrics
}

func (o observer) observe(ctx context.Context, owner client.Object, change Change, stored *corev1.Secret) {
	o.metrics.count(change)
	if change.Operation == controllerutil.OperationResultNone {
		return
	}
	name := client.ObjectKeyFromObject(stored).String()
	logr.FromContextOrDiscard(ctx).V(1).Info("Wrote a Secret", "secret", name, "change", change.String())
	if o.recorder == nil {
		return
	}
	reason, action := "SecretUpdated", "Update"
	if change.Operation == controllerutil.OperationResultCreated {
		reason, action = "SecretCreated", "Create"
	}
	// Recorders merge events about the same objects, and drop the later notes. Including
	// the resourceVersion gives each write its own event.
	related := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: stored.Namespace, Name: stored.Name, UID: stored.UID, ResourceVersion: stored.ResourceVersion,
	}}
	// The API server rejects a note over 1 KiB. Names are ASCII, so one character is one
	// byte.
	o.recorder.Eventf(owner, related, corev1.EventTypeNormal, reason, action, "%.1024s", "Secret "+name+" "+change.String())
}

// warn reports a problem that does not fail the call, and that a person has to see to.
func (o observer) warn(ctx context.Context, owner client.Object, reason string, why error) {
	logr.FromContextOrDiscard(ctx).Error(why, "A Secret needs attention", "reason", reason)
	if o.recorder != nil {
		o.recorder.Eventf(owner, nil, corev1.EventTypeWarning, reason, "Ensure", "%.1024s", why.Error())
	}
}
