package secretkit_test

import (
	"context"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/snapshot"
)

func ExampleWriter_Ensure() {
	ctx := context.Background()
	db := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}} // stands in for your custom resource
	cluster := fake.NewClientBuilder().WithObjects(db).Build()
	secrets := &secretkit.Writer{Client: cluster, Live: cluster} // in a controller: secretkit.NewWriter(mgr)
	var deployment appsv1.Deployment

	for _, redirect := range []bool{false, false, true} {
		res, err := secrets.Ensure(ctx, db, secretkit.Secret{
			Name: db.Name + "-app",
			Data: []policy.Entry{
				policy.Once("password", policy.Password(32)),
				policy.Always("settings.py", policy.From("password", func(password []byte) ([]byte, error) {
					return render.Python([]render.Setting{
						{Key: "DB_PASSWORD", Value: password},
						{Key: "REDIRECT_TO_OBJECT_STORAGE", Value: true, Omit: !redirect},
					})
				})),
			},
		})
		if err != nil {
			log.Fatal(err)
		}
		roll, err := res.Stamp(ctx, &deployment.Spec.Template, "app")
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("roll=%t %s\n", roll, res.Change)
	}
	// Output:
	// roll=true created: key password Created (Absent); key settings.py Created (Absent)
	// roll=false unchanged
	// roll=true updated: key settings.py Replaced (SourceChanged)
}

func ExampleWriter_EnsureKeys() {
	ctx := context.Background()
	db := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	theirs := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "monitoring"}}
	cluster := fake.NewClientBuilder().WithObjects(db, theirs).Build()
	secrets := &secretkit.Writer{Client: cluster, Live: cluster}

	keys := secretkit.Keys{Name: "monitoring", Data: []policy.Entry{policy.Once("db-token", policy.Hex(16))}}
	res, err := secrets.EnsureKeys(ctx, db, keys)
	fmt.Println(res.Change, err)
	fmt.Println(secrets.RemoveKeys(ctx, db, keys))
	// Output:
	// updated: key db-token Created (Absent) <nil>
	// updated: key db-token Removed (Undeclared) <nil>
}

func ExampleWriter_EnsureObject() {
	ctx := context.Background()
	db := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	cluster := fake.NewClientBuilder().WithObjects(db).Build()
	writer := &secretkit.Writer{Client: cluster, Live: cluster}

	for _, replicas := range []int32{1, 1, 3} {
		web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace, Name: "web"}}
		fmt.Println(writer.EnsureObject(ctx, db, web, ownership.Options{}, func() error {
			web.Spec.Replicas = &replicas
			return nil
		}))
	}
	// Output:
	// created <nil>
	// unchanged <nil>
	// updated <nil>
}

func ExampleWriter_OwnConfig() {
	ctx := context.Background()
	db := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "1"}}
	cluster := fake.NewClientBuilder().WithObjects(db).Build()
	writer := &secretkit.Writer{Client: cluster, Live: cluster}

	for range 2 {
		config := corev1ac.ConfigMap("settings", db.Namespace).WithData(map[string]string{"theme": "dark"})
		res, err := writer.OwnConfig(ctx, db, config, ownership.Options{})
		if err == nil {
			err = cluster.Apply(ctx, config, client.FieldOwner("db-operator"), client.ForceOwnership)
		}
		fmt.Println(res.Changed, err)
	}
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleWriter_EnsureCopy() {
	ctx := context.Background()
	app := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app"}}
	source := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "registry", Name: "pull", Annotations: map[string]string{snapshot.SharedWith: "shop"}},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: []byte(`{"auths":{}}`)},
	}
	cluster := fake.NewClientBuilder().WithObjects(app, source).Build()
	secrets := &secretkit.Writer{Client: cluster, Live: cluster}

	pull := secretkit.Copy{Name: "app-pull", From: client.ObjectKey{Namespace: "registry", Name: "pull"}, Consent: snapshot.ByAnnotation}
	res, err := secrets.EnsureCopy(ctx, app, pull)
	fmt.Println(res.Change, err)

	source.Annotations = nil
	if err := cluster.Update(ctx, source); err != nil {
		log.Fatal(err)
	}
	_, err = secrets.EnsureCopy(ctx, app, pull)
	fmt.Println(err)
	fmt.Println(cluster.Get(ctx, client.ObjectKey{Namespace: "shop", Name: "app-pull"}, &corev1.Secret{}))
	// Output:
	// created: key .dockerconfigjson Created (Absent) <nil>
	// secret registry/pull does not exist, or is not shared with "shop"; its namespace has to agree, for example with the annotation secretkit/shared-with
	// secrets "app-pull" not found
}

// fakeCluster stands in for a cluster.Cluster.
type fakeCluster struct{ client.Client }

func (c fakeCluster) GetClient() client.Client    { return c.Client }
func (c fakeCluster) GetAPIReader() client.Reader { return c.Client }

func ExampleWriter_In() {
	ctx := context.Background()
	db := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	home, edge := fakeCluster{fake.NewFakeClient(db)}, fakeCluster{fake.NewFakeClient()}
	secrets := secretkit.NewWriter(home)

	want := secretkit.Secret{Name: "db-app", Data: []policy.Entry{policy.Once("password", policy.Password(32))}}
	res, err := secrets.In(edge, "hub", "edge-1").Ensure(ctx, db, want)
	fmt.Println(res.Change, err)
	_, err = secrets.In(edge, "another-hub", "edge-1").Ensure(ctx, db, want)
	fmt.Println(err)
	// Output:
	// created: key password Created (Absent) <nil>
	// secret shop/db-app in cluster edge-1: belongs to another owner, ConfigMap shop/db of cluster hub; choose another name
}
