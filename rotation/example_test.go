package rotation_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

func ExampleDrive() {
	ctx := context.Background()
	db := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}} // stands in for your custom resource
	cluster := fake.NewClientBuilder().WithObjects(db).Build()
	secrets := &secretkit.Writer{Client: cluster, Live: cluster}
	now := time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)

	for _, request := range []string{"1", "2", "2", "2", "2"} { // five reconciles
		password := policy.Rotating("password", policy.Password(32), policy.Triggers{Token: policy.Text(request), Now: now})
		password.Staged = true
		res, err := secrets.Ensure(ctx, db, secretkit.Secret{Name: "db-app", Data: []policy.Entry{password}})
		if err != nil {
			log.Fatal(err)
		}
		status, err := rotation.Drive(ctx, res, "password", rotation.Plan{
			Accept: func(_ context.Context, values []policy.Data) error {
				fmt.Print("the server accepts ", len(values))
				return nil
			},
			Revoke: []rotation.Gate{rotation.After(time.Hour)}, // or RolledOut, for pods that you stamp
			Now:    now,
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("; stage %q; waiting for %q\n", status.Stage, status.WaitingFor)
		if !status.RecheckAt.IsZero() {
			now = status.RecheckAt
		}
	}
	// Output:
	// the server accepts 1; stage ""; waiting for ""
	// the server accepts 2; stage "Published"; waiting for ""
	// the server accepts 2; stage "Published"; waiting for "a timer runs until 2030-01-07T13:00:01Z"
	// the server accepts 2; stage ""; waiting for ""
	// the server accepts 1; stage ""; waiting for ""
}

func ExampleNewWindow() {
	window, err := rotation.NewWindow("0 2 * * SUN", 4*time.Hour, "Europe/Berlin")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(window.Opens(time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)))
	// Output: 2030-01-13 01:00:00 +0000 UTC
}
