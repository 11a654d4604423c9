package ownership_test

import (
	"context"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

func ExampleSweeper() {
	ctx := context.Background()
	app := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app", UID: "1"}}
	c := fake.NewClientBuilder().WithObjects(app).Build()
	writer := secretkit.Writer{Client: c, Live: c}
	if _, err := writer.Ensure(ctx, app, secretkit.Secret{
		Namespace: "operator", Name: "shop-app",
		Data: []policy.Entry{policy.Once("token", policy.Password(32))},
	}); err != nil {
		log.Fatal(err)
	}
	if err := c.Delete(ctx, app); err != nil {
		log.Fatal(err)
	}

	// In an operator, set Live to mgr.GetAPIReader() and pass the Sweeper to mgr.Add.
	now := time.Now()
	sweeper := &ownership.Sweeper{
		Client: c, Live: c,
		Owners: []client.Object{&corev1.ConfigMap{}},
		Now:    func() time.Time { return now },
	}
	for range 2 {
		report, err := sweeper.Sweep(ctx)
		fmt.Println(report.Deleted, report.Counts, err)
		now = now.Add(10 * time.Minute)
	}
	// Output:
	// [] map[TooYoung:1] <nil>
	// [operator/shop-app] map[] <nil>
}

func ExampleCleaner_Prune() {
	ctx := context.Background()
	app := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app", UID: "1"}}
	c := fake.NewClientBuilder().WithObjects(app).Build()
	writer := secretkit.Writer{Client: c, Live: c}
	for name, entry := range map[string]policy.Entry{
		"settings":     policy.Always("host", policy.Text("db")),
		"old-settings": policy.Always("host", policy.Text("db")),
		"old-login":    policy.Once("password", policy.Password(32)),
	} {
		if _, err := writer.Ensure(ctx, app, secretkit.Secret{Name: name, Data: []policy.Entry{entry}}); err != nil {
			log.Fatal(err)
		}
	}

	cleaner := ownership.Cleaner{Client: c, Live: c}
	report, err := cleaner.Prune(ctx, app, ownership.PruneOptions{Keep: []client.ObjectKey{{Name: "settings"}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("deleted", report.Deleted)
	for _, kept := range report.Kept {
		fmt.Println("kept", kept.Secret, kept.Reason)
	}
	// Output:
	// deleted [shop/old-settings]
	// kept shop/old-login Generated
}
