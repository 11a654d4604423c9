package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
	"github.com/secretkit/secretkit/secrettest/sim"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var server = must(cluster.Connect(nil, sim.Options{}))

// A call is one request about a Secret.
type call struct{ Verb, Name, Value string }

var genCalls = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) call {
	return call{
		rapid.SampledFrom([]string{"create", "update", "get", "list", "delete", "dry-run"}).Draw(t, "verb"),
		rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name"),
		rapid.SampledFrom([]string{"one", "two"}).Draw(t, "value"),
	}
}), 2, 8)

func (c call) send(to client.Client) error {
	ctx := context.Background()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: c.Name}}
	switch c.Verb {
	case "get":
		return to.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	case "list":
		return to.List(ctx, &corev1.SecretList{})
	case "delete":
		return to.Delete(ctx, secret)
	}
	secret.StringData = map[string]string{"password": c.Value}
	switch c.Verb {
	case "update":
		return to.Update(ctx, secret)
	case "dry-run":
		return to.Create(ctx, secret, client.DryRunAll)
	}
	return to.Create(ctx, secret)
}

// An outcome is all that can be seen of one attempt.
type outcome struct {
	Replies []metav1.StatusReason
	Stored  []state.Object
	Entries []trace.Entry
	Lines   []trace.Line
	Calls   schedule.Calls
}

func attempt(connect func(*cluster.Cluster) client.Client, fault schedule.Fault, calls []call) (out outcome) {
	var record trace.Recorder
	c := must(server.Open(context.Background(), 0, time.Now, &record))
	to, a := connect(c), &cluster.Attempt{Fault: fault, Cancel: func() {}}
	c.Begin(a)
	for _, call := range calls {
		out.Replies = append(out.Replies, apierrors.ReasonForError(call.send(to)))
	}
	c.End()
	record.EndLine("reconcile")
	// The server is asked, since the record could have missed a write.
	var list corev1.SecretList
	c.Inspect(func(r client.Reader) { must(0, r.List(context.Background(), &list)) })
	for _, secret := range list.Items {
		out.Stored = append(out.Stored, state.Flatten(&secret))
	}
	closed := record.Close(trace.Trace{})
	out.Entries, out.Lines, out.Calls = closed.Entries, closed.Lines, a.Calls
	return out
}

var direct = (*cluster.Cluster).Client

func overHTTP(c *cluster.Cluster) client.Client {
	return must(client.New(c.Config(), client.Options{Mapper: c.RESTMapper()}))
}

func TestAFaultIsTheSameThroughAClientAndOverHTTP(t *testing.T) {
	genKind := rapid.SampledFrom([]schedule.FaultKind{schedule.FailRead, schedule.FailWrite, schedule.LoseReply, schedule.Crash})
	rapid.Check(t, func(t *rapid.T) {
		calls := genCalls.Draw(t, "calls")
		fault := schedule.Fault{Kind: genKind.Draw(t, "kind"), N: rapid.IntRange(1, 3).Draw(t, "n")}
		if d := cmp.Diff(attempt(direct, fault, calls), attempt(overHTTP, fault, calls), cmpopts.IgnoreFields(trace.Write{}, "UID", "Time")); d != "" {
			t.Fatalf("outcome (-client +HTTP):\n%s", d)
		}
	})
}

func TestAFaultStoresWhatFewerCallsWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		calls := genCalls.Draw(t, "calls")
		i := rapid.IntRange(0, len(calls)-1).Draw(t, "struck")
		calls[i].Verb = "create"
		n := attempt(direct, schedule.Fault{}, calls[:i+1]).Calls.Writes
		for _, same := range []struct {
			kind  schedule.FaultKind
			calls []call
		}{{schedule.FailWrite, append(calls[:i:i], calls[i+1:]...)}, {schedule.LoseReply, calls}, {schedule.Crash, calls[:i+1]}} {
			got := attempt(direct, schedule.Fault{Kind: same.kind, N: n}, calls)
			if d := cmp.Diff(attempt(direct, schedule.Fault{}, same.calls).Stored, got.Stored); d != "" || got.Replies[i] == "" {
				t.Fatalf("fault %d has the reply %q; stored (-fewer calls +fault):\n%s", same.kind, got.Replies[i], d)
			}
		}
	})
}
