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

// An observer tells the log, the recorder and the metrics what happens. The last two may be nil.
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
	// Recorders fold events with the same objects into one, and drop the later
	// notes. The resourceVersion keeps each write apart.
	related := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: stored.Namespace, Name: stored.Name, UID: stored.UID, ResourceVersion: stored.ResourceVersion,
	}}
	// The server refuses a note over 1 KiB. Names are ASCII.
	o.recorder.Eventf(owner, related, corev1.EventTypeNormal, reason, action, "%.1024s", "Secret "+name+" "+change.String())
}

// warn reports a Secret that nothing will delete.
func (o observer) warn(ctx context.Context, owner client.Object, reason string, why error) {
	logr.FromContextOrDiscard(ctx).Error(why, "Left a Secret alone; delete it by hand", "reason", reason)
	if o.recorder != nil {
		o.recorder.Eventf(owner, nil, corev1.EventTypeWarning, reason, "Expire", "%.1024s", why.Error())
	}
}
