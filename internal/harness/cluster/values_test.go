package cluster_test

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/trace"
)

func TestValuesThatAreSentAndNeverStoredAreMasked(t *testing.T) {
	ctx, password := context.Background(), "Pw7kQ2mZ"
	meta := metav1.ObjectMeta{Namespace: "shop", Name: "a"}
	for name, send := range map[string]func(client.Client) error{
		"dry run": func(c client.Client) error { return call{"dry-run", "a", password}.send(c) },
		"refused raw patch": func(c client.Client) error {
			return c.Patch(ctx, &corev1.Secret{ObjectMeta: meta}, client.RawPatch(types.MergePatchType, []byte(`{"stringData":{"password":"Pw7kQ2mZ"}}`)))
		},
	} {
		var record trace.Recorder
		_ = send(must(server.Open(ctx, 0, time.Now, &record)).Client())
		if strings.Contains(record.Close(trace.Trace{}).Values().Scrub("error: "+password), password) {
			t.Errorf("%s: the value is not scrubbed", name)
		}
	}
}
