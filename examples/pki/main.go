// Pki is an operator that manages a database cluster's CA, certificates and passwords. It
// changes a value only when there is a reason to, such as a renewal or a rotation request.
package main

import (
	"context"
	"flag"
	"os"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
)

func main() {
	options := managerOptions()
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Run only while holding the lease.")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "", "Namespace of the lease; defaults to the pod's.")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Address for metrics; 0 serves none.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "Address for health probes; 0 serves none.")
	adopt := flag.Bool("adopt", false, "Take over unowned Secrets that have a Cluster's names; for a migration only.")
	logging := zap.Options{}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	if err := run(ctrl.SetupSignalHandler(), options, *adopt); err != nil {
		ctrl.Log.Error(err, "The operator stopped")
		os.Exit(1)
	}
}

func managerOptions() ctrl.Options {
	return ctrl.Options{
		Scheme:           newScheme(),
		Cache:            ownership.CacheOptions(), // caches only the Secrets that the operator owns
		LeaderElectionID: "pki.example.com", LeaderElectionReleaseOnCancel: true,
	}
}

func run(ctx context.Context, options ctrl.Options, adopt bool) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	if err := setup(ctx, mgr, adopt); err != nil {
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

// setup adds both controllers to mgr.
func setup(ctx context.Context, mgr ctrl.Manager, adopt bool) error {
	secrets := secretkit.NewWriter(mgr)
	secrets.Recorder = mgr.GetEventRecorder("pki-operator")
	clusters := &Reconciler{Secrets: secrets, Now: time.Now, Adopt: adopt}
	if err := clusters.SetupWithManager(ctx, mgr); err != nil {
		return err
	}
	return (&Publisher{Secrets: secrets}).SetupWithManager(mgr)
}
