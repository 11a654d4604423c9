// Push is an operator that writes a generated password, or the keys of a Secret, to Vault. It
// overwrites a value in Vault only if the Push's updatePolicy is Replace.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
)

func main() {
	options := ctrl.Options{Scheme: newScheme(), LeaderElectionID: "push.example.com", LeaderElectionReleaseOnCancel: true}
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Run only while holding the lease.")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "", "Namespace of the lease; defaults to the pod's.")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Address for metrics; 0 serves none.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "Address for health probes; 0 serves none.")
	var settings vaultOptions
	flag.StringVar(&settings.address, "vault-address", "", "URL of Vault. Required, here or in VAULT_ADDR.")
	flag.StringVar(&settings.tokenFile, "vault-token-file", "", "File that holds the token, read for each request. Without it, VAULT_TOKEN.")
	flag.StringVar(&settings.mount, "vault-mount", "secret", "Where the KV v2 engine is mounted.")
	flag.DurationVar(&settings.timeout, "vault-timeout", 10*time.Second, "Time limit of each request to Vault.")
	resync := flag.Duration("resync", 10*time.Minute, "How often to look for changes made in Vault; 0 means never.")
	logging := zap.Options{}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	store, err := newVault(settings)
	exitOn(err)
	config, err := ctrl.GetConfig()
	exitOn(err)
	exitOn(run(ctrl.SetupSignalHandler(), config, options, &Reconciler{Store: store, Resync: *resync}))
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "push:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, config *rest.Config, options ctrl.Options, reconciler *Reconciler) error {
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	reconciler.Client = mgr.GetClient()
	reconciler.Live = mgr.GetAPIReader()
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
