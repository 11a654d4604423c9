package secretkit

import (
	"cmp"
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

func (h *host) Memory() *write.Memory { return write.MemoryOf(cmp.Or(h.home, (*Writer)(h))) }

func (h *host) LostRace() { h.Metrics.conflict() }

func (h *host) Wrote(ctx context.Context, owner client.Object, planned plan.Change, stored *corev1.Secret) {
	change := Change(planned)
	h.Metrics.count(change)
	name := h.Secrets().Describe(client.ObjectKeyFromObject(stored))
	logr.FromContextOrDiscard(ctx).V(1).Info("Wrote a Secret", "secret", name, "change", change.String())
	if h.Recorder == nil || change.onlyTouchesRecord() {
		return
	}
	reason, action := "SecretUpdated", "Update"
	if change.Operation == controllerutil.OperationResultCreated {
		reason, action = "SecretCreated", "Create"
	}
	h.record(owner, stored, corev1.EventTypeNormal, reason, action, "Secret "+name+" "+change.String())
}

func (h *host) Deleted(ctx context.Context, owner client.Object, secret *corev1.Secret, why string) {
	name := h.Secrets().Describe(client.ObjectKeyFromObject(secret))
	logr.FromContextOrDiscard(ctx).Info("Deleted a copy", "secret", name, "cause", why)
	h.record(owner, secret, corev1.EventTypeNormal, "SecretDeleted", "Delete", "Secret "+name+" deleted: "+why)
}

func (h *host) Warn(ctx context.Context, owner client.Object, secret client.ObjectKey, reason string, why error) {
	logr.FromContextOrDiscard(ctx).Error(why, "A Secret needs attention", "reason", reason)
	h.record(owner, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}}, corev1.EventTypeWarning, reason, "Ensure", why.Error())
}

// Recorders merge events that have the same objects and action, and drop the later notes. The
// resourceVersion gives each write its own event, and the action each cluster.
func (h *host) record(owner client.Object, secret *corev1.Secret, kind, reason, action, note string) {
	if h.Recorder == nil {
		return
	}
	if cluster := h.Secrets().Cluster(); cluster != "" {
		action += " in " + cluster
	}
	related := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: secret.Namespace, Name: secret.Name, UID: secret.UID, ResourceVersion: secret.ResourceVersion,
	}}
	// These are the API server's limits.
	h.Recorder.Eventf(owner, related, kind, reason, truncated(action, 128), "%s", truncated(note, 1024))
}

func truncated(text string, size int) string {
	return strings.ToValidUTF8(text[:min(len(text), size)], "")
}
