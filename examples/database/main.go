// Database is an operator for Valkey that rotates the password and the CA without failing any
// client's login.
package main

import (
	"context"
	"flag"
	"os"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

func main() {
	options := managerOptions()
	server := &Valkey{}
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Run only while holding the lease.")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "", "Namespace of the lease; defaults to the pod's.")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Address for metrics; 0 serves none.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "Address for health probes; 0 serves none.")
	flag.StringVar(&server.Address, "server-address", "", "Address to dial in place of a Database's Service, as for kubectl port-forward.")
	logging := zap.Options{}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	if err := run(ctrl.SetupSignalHandler(), options, server); err != nil {
		ctrl.Log.Error(err, "The operator stopped")
		os.Exit(1)
	}
}

func run(ctx context.Context, options ctrl.Options, server Server) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	if err := newReconciler(mgr, server).SetupWithManager(ctx, mgr); err != nil {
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
