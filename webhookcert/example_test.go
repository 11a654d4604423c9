package webhookcert_test

import (
	"fmt"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/webhookcert"
)

func ExampleSetup() {
	mgr, err := manager.New(&rest.Config{}, manager.Options{}) // An operator passes ctrl.GetConfigOrDie().
	if err != nil {
		panic(err)
	}
	err = webhookcert.Setup(mgr, webhookcert.Options{
		Service:    "app-webhook",
		Namespace:  "app-system", // optional in a pod
		Validating: []string{"app-validating"},
		CRDs:       []string{"apps.example.com"},
	})
	fmt.Println(err) // Register the webhooks and start the manager as usual.
	// Output: <nil>
}
