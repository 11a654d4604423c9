package snapshot_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/snapshot"
)

func ExampleReader_Read() {
	ctx := context.Background()
	app := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app"}}
	live := fake.NewFakeClient(&corev1.Secret{ // in an operator, mgr.GetAPIReader()
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Data:       map[string][]byte{"user": []byte("shop\n"), "Password": []byte("hunter2")},
	})

	secrets := snapshot.New(live) // one for each reconcile
	values, err := secrets.Read(ctx, app, []snapshot.Ref{
		{Name: "db", Key: "user"},
		{Name: "db", Key: "ca.crt", Optional: true},
	}, snapshot.ReadOptions{})
	fmt.Println(values, err)
	fmt.Printf("%q %q\n", values[0].Bytes(), values[0].Text())

	_, err = secrets.Read(ctx, app, []snapshot.Ref{{Name: "db", Key: "password"}}, snapshot.ReadOptions{})
	end := outcome.Of(ctx, err, outcome.Options{})
	fmt.Println(end.Condition.Reason, end.Result.RequeueAfter)
	fmt.Println(end.Condition.Message)
	// Output:
	// [shop/db[user] shop/db[ca.crt] (absent)] <nil>
	// "shop\n" "shop"
	// PreconditionsNotMet 10s
	// secret shop/db: key "password" is absent; the Secret has ["Password" "user"]
}

// This Consent follows the Gateway API's ReferenceGrant. With that project's Go types, list those.
func ExampleConsent() {
	granted := func(ctx context.Context, r snapshot.Request) (bool, error) {
		grants := &unstructured.UnstructuredList{}
		grants.SetAPIVersion("gateway.networking.k8s.io/v1beta1")
		grants.SetKind("ReferenceGrantList")
		if err := r.Reader.List(ctx, grants, client.InNamespace(r.Secret.Namespace)); err != nil {
			return false, err
		}
		type ref struct{ Group, Kind, Namespace, Name string }
		from := ref{Group: "example.com", Kind: "App", Namespace: r.Referrer.GetNamespace()}
		for _, item := range grants.Items {
			var grant struct{ Spec struct{ From, To []ref } }
			text, err := item.MarshalJSON()
			if err := errors.Join(err, json.Unmarshal(text, &grant)); err != nil {
				return false, err
			}
			to := grant.Spec.To
			if slices.Contains(grant.Spec.From, from) && (slices.Contains(to, ref{Kind: "Secret"}) || slices.Contains(to, ref{Kind: "Secret", Name: r.Secret.Name})) {
				return true, nil
			}
		}
		return false, nil
	}

	grant := &unstructured.Unstructured{}
	if err := grant.UnmarshalJSON([]byte(`{
		"apiVersion": "gateway.networking.k8s.io/v1beta1", "kind": "ReferenceGrant", "metadata": {"namespace": "bank", "name": "shop"},
		"spec": {"from": [{"group": "example.com", "kind": "App", "namespace": "shop"}], "to": [{"group": "", "kind": "Secret", "name": "db"}]}
	}`)); err != nil {
		log.Fatal(err)
	}
	live := fake.NewFakeClient(grant, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "bank", Name: "db"}, Data: map[string][]byte{"user": []byte("shop")}})
	for _, namespace := range []string{"shop", "stranger"} {
		app := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "app"}}
		values, err := snapshot.New(live).Read(context.Background(), app, []snapshot.Ref{{Namespace: "bank", Name: "db", Key: "user"}}, snapshot.ReadOptions{Consent: granted})
		fmt.Println(values, outcome.Of(context.Background(), err, outcome.Options{}).Condition.Reason)
	}
	// Output:
	// [bank/db[user]] Reconciled
	// [] PreconditionsNotMet
}
