// This program is built against the release and against today's code. It reads a cluster
// from standard input, reconciles once for each argument, and prints the cluster.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/snapshot"
)

var ctx = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	var cluster struct {
		Secrets  corev1.SecretList
		Template corev1.PodTemplateSpec
	}
	must(0, json.NewDecoder(os.Stdin).Decode(&cluster))
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "1", Labels: map[string]string{"team": "a"}}}
	if len(cluster.Secrets.Items) == 0 {
		manifest := "apiVersion: v1\nkind: A\nbase: &b {on: 1.0, mode: 0755, day: 2001-12-14}\nspec: {<<: *b, size: 1e3}\n"
		cluster.Secrets.Items = []corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "theirs"}, Data: policy.Data{"manifest": []byte(manifest)}}}
	}
	c := fake.NewClientBuilder().WithObjects(owner).WithLists(&cluster.Secrets).Build()
	for _, token := range os.Args[1:] {
		reconcile(&secretkit.Writer{Client: c, Live: c}, owner, token, &cluster.Template)
	}
	must(0, c.List(ctx, &cluster.Secrets))
	must(0, json.NewEncoder(os.Stdout).Encode(cluster))
}

func reconcile(w *secretkit.Writer, owner *corev1.ConfigMap, token string, template *corev1.PodTemplateSpec) {
	generate := policy.Password(16)
	rotating := policy.Rotating("password", generate, policy.Triggers{Token: policy.Text(token)})
	withPrevious := rotating
	withPrevious.Previous = "previous"
	options := ownership.Options{Inherit: metadata.Filter{Labels: []string{"*"}}}
	res := must(w.Ensure(ctx, owner, secretkit.Secret{Name: "app", Ownership: options, Data: []policy.Entry{
		policy.Once("key", generate), withPrevious,
		policy.Rotating("hash", generate, policy.Triggers{Inputs: policy.ValuesOf("password")}),
		{Update: policy.Replace, When: rotating.When, Group: policy.Group{Keys: []string{"tls.key", "tls.crt"}, Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
			return policy.Data{"tls.key": []byte("kept"), "tls.crt": []byte(token)}, nil
		}}},
		policy.Always("pgpass", func(_ context.Context, d policy.Data) ([]byte, error) {
			return render.PGPass(render.Connection{Host: "*", User: "*", Password: `:\` + string(d["password"])})
		}),
		policy.Always("uri", func(context.Context, policy.Data) ([]byte, error) {
			return render.URI(render.Connection{Scheme: "mongodb", Host: "db", Params: []render.Setting{{Key: "w", Value: 1}}})
		}),
	}}))
	must(res.Stamp(ctx, template, "app"))
	must(w.Ensure(ctx, owner, secretkit.Secret{Name: "away", Namespace: "system", Data: []policy.Entry{rotating}, Ownership: ownership.Options{Retain: true, Reclaim: true}}))

	for _, options.Manager = range []string{"", "second"} {
		must(w.Ensure(ctx, owner, secretkit.Secret{Name: "shared", Ownership: options, Data: []policy.Entry{rotating}}))
		must(w.EnsureKeys(ctx, owner, secretkit.Keys{Name: "theirs", Manager: options.Manager, Data: []policy.Entry{rotating}}))
		version := must(w.EnsureVersioned(ctx, owner, secretkit.Secret{Name: "config", Ownership: options, Data: []policy.Entry{policy.Always("token", policy.Text(token))}}, 2))
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, "version", version.Name)
	}
	values := must(snapshot.New(w.Live).Read(ctx, owner, []snapshot.Ref{{Name: "theirs", Key: "manifest"}}, snapshot.ReadOptions{}))
	digest.Stamp(template, "manifest", must(digest.OfObjects(must(values[0].Objects()))))
}
