package enginetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// manyKeys returns, by name, calls that each handle count keys of a settled Secret.
func manyKeys(t testing.TB, count int) map[string]func() error {
	cluster, err := sim.New(sim.Options{})
	must(t, err)
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db"}}
	must(t, cluster.Client().Create(ctx, owner))
	keys, values := make([]string, count), policy.Data{}
	var quoted strings.Builder
	for i := range keys {
		keys[i] = fmt.Sprintf("key-%04d", i)
		values[keys[i]] = fmt.Appendf(nil, "value-%04d", i)
		fmt.Fprintf(&quoted, "%q, ", values[keys[i]])
	}
	group := policy.Entry{Group: policy.Group{Keys: keys, Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) { return values, nil }}}
	quoting := policy.Always("last", func(context.Context, policy.Data) ([]byte, error) { return nil, errors.New(quoted.String()) })

	w, want := secretkit.Writer{Client: cluster.Client(), Live: cluster.Client()}, secretkit.Secret{Name: "db", Data: []policy.Entry{group}}
	res, err := w.Ensure(ctx, owner, want)
	must(t, err)
	issued, template := want, &corev1.PodTemplateSpec{}
	issued.Issued = keys
	return map[string]func() error{
		"Group":  func() error { _, err := w.Ensure(ctx, owner, want); return err },
		"Issued": func() error { _, err := w.Ensure(ctx, owner, issued); return err },
		"Stamp":  func() error { _, err := res.Stamp(ctx, template, "app", keys...); return err },
		"error": func() error {
			_, err := policy.Decide(ctx, policy.Stored{Data: values}, []policy.Entry{quoting})
			if err == nil || strings.Count(err.Error(), "[redacted]") != count {
				return errors.New("not every value is masked")
			}
			return nil
		},
	}
}

func TestThousandsOfKeysWork(t *testing.T) {
	t.Parallel()
	for name, call := range manyKeys(t, 4000) {
		if err := call(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func BenchmarkManyKeys(b *testing.B) {
	for _, name := range []string{"Group", "Issued", "Stamp", "error"} {
		for _, count := range []int{400, 4000} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				call := manyKeys(b, count)[name]
				for b.Loop() {
					must(b, call())
				}
			})
		}
	}
}
