package secretkit

import (
	"context"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/write"
)

// host is a Writer as its engine sees it. It reports to the log, and to the Recorder and the
// Metrics if they are set.
type host Writer

func (h *host) Secrets() live.Secrets { return live.Secrets{Client: h.Client, Live: h.Live} }

func (h *host) Memory() *write.Memory { return write.MemoryOf(h) }

func (h *host) LostRace() { h.Metrics.conflict() }

func (h *host) Wrote(ctx context.Context, owner client.Object, planned plan.Change, stored *corev1.Secret) {
	change := Change(planned)
	h.Metrics.count(change)
	name := client.ObjectKeyFromObject(stored).String()
	logr.FromContextOrDiscard(ctx).V(1).Info("Wrote a Secret", "secret", name, "change", change.String())
	if h.Recorder == nil || change.onlyTouchesRecord() {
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
	h.Recorder.Eventf(owner, related, corev1.EventTypeNormal, reason, action, "%.1024s", "Secret "+name+" "+change.String())
}

func (h *host) Warn(ctx context.Context, owner client.Object, secret client.ObjectKey, reason string, why error) {
	logr.FromContextOrDiscard(ctx).Error(why, "A Secret needs attention", "reason", reason)
	if h.Recorder != nil {
		related := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}}
		h.Recorder.Eventf(owner, related, corev1.EventTypeWarning, reason, "Ensure", "%s", strings.ToValidUTF8(why.Error()[:min(len(why.Error()), 1024)], ""))
	}
}
