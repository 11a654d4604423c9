// Bundle is an operator that applies manifests stored in immutable Secrets. It blocks a
// Revision as soon as one of those Secrets is recreated with different content.
package main

import (
	"context"
	"flag"
	"os"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
)

func main() {
	options := ctrl.Options{
		Scheme: newScheme(), Cache: ownership.CacheOptions(),
		LeaderElectionID: "bundle.example.com", LeaderElectionReleaseOnCancel: true,
	}
	reconciler := &Reconciler{}
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Run only while holding the lease.")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "", "Namespace of the lease; defaults to the pod's.")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Address for metrics; 0 serves none.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "Address for health probes; 0 serves none.")
	flag.DurationVar(&reconciler.RetryAfter, "retry-after", 0, "Fallback retry for a blocked Revision; 0 means 10s.")
	flag.Func("shared-namespaces", "Comma-separated namespaces whose Secrets every Revision may use.", func(list string) error {
		reconciler.SharedNamespaces = append(reconciler.SharedNamespaces, strings.Fields(strings.ReplaceAll(list, ",", " "))...)
		return nil
	})
	logging := zap.Options{}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	if err := run(ctrl.SetupSignalHandler(), options, reconciler); err != nil {
		ctrl.Log.Error(err, "The operator stopped")
		os.Exit(1)
	}
}

func run(ctx context.Context, options ctrl.Options, reconciler *Reconciler) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	reconciler.Client = mgr.GetClient()
	reconciler.Live = mgr.GetAPIReader()
	reconciler.Secrets = secretkit.NewWriter(mgr)
	if err := reconciler.SetupWithManager(ctx, mgr); err != nil {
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
