// Plain is examples/settings written without secretkit, with the bugs that such operators
// commonly have. With --database, it does the same for the rotation in examples/database. The
// demo and the soak test run it to show that their checks can fail.
//
// WARNING: do not copy this code.
package main

import (
	"context"
	"flag"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

func main() {
	options := ctrl.Options{LeaderElectionID: "settings.example.com", LeaderElectionReleaseOnCancel: true}
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Run only while holding the lease.")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "", "Namespace of the lease; defaults to the pod's.")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Address for metrics; 0 serves none.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "Address for health probes; 0 serves none.")
	namespace := flag.String("namespace", "", "The one namespace to serve; defaults to all.")
	database := flag.Bool("database", false, "Rotate the sample of examples/database, and serve no Apps.")
	address := flag.String("server-address", "", "With --database, the address of the server.")
	logging := zap.Options{}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	options.Client.Cache = &client.CacheOptions{Unstructured: true}
	if *namespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{*namespace: {}}
	}
	setup := setupApps
	if *database {
		setup = func(mgr ctrl.Manager) error { return setupRotator(mgr, *address) }
	}
	if err := run(ctrl.SetupSignalHandler(), options, setup); err != nil {
		ctrl.Log.Error(err, "The operator stopped")
		os.Exit(1)
	}
}

func run(ctx context.Context, options ctrl.Options, setup func(ctrl.Manager) error) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	if err := setup(mgr); err != nil {
		return err
	}
	if err := mgr.AddHealthzCheck("ping", healthz.Ping); err != nil {
		return err
	}
	if err := mgr.AddReadyzCheck("ping", healthz.Ping); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func setupApps(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(newApp()).
		Owns(&corev1.Secret{}).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		Complete(&reconciler{Client: mgr.GetClient(), keys: map[types.UID]string{}})
}

func setupRotator(mgr ctrl.Manager, address string) error {
	c, err := client.New(mgr.GetConfig(), client.Options{Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(newDatabase()).Complete(&rotator{c, address})
}
