// Shadow is an operator that stores a credential for each App in the operator's own namespace.
// It deletes the credential with the App, even if the App's finalizer is bypassed. It can also
// copy a shared pull secret for the App, and deliver the credential to a second cluster.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
)

// settings holds the values of the flags.
//
// +kubebuilder:object:generate=false
type settings struct {
	namespace, sharedNamespace string
	targetKubeconfig           string
	homeName, targetName       string
	interval, minAge           time.Duration
	dryRun                     bool
	metrics                    *secretkit.Metrics
}

func main() {
	options := ctrl.Options{LeaderElectionID: "shadow.example.com", LeaderElectionReleaseOnCancel: true}
	c := settings{}
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Run only while holding the lease.")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "", "Namespace of the lease; defaults to the pod's.")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Address for metrics; 0 serves none.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "Address for health probes; 0 serves none.")
	flag.StringVar(&c.namespace, "namespace", "shadow-system", "The operator's own namespace, where it keeps the Secrets.")
	flag.StringVar(&c.sharedNamespace, "shared-namespace", "shadow-shared", "The namespace of the pull secrets that Apps may name.")
	flag.StringVar(&c.targetKubeconfig, "target-kubeconfig", "", "An administrator's kubeconfig file for a second cluster, which gets the credentials too.")
	flag.StringVar(&c.homeName, "home-name", "", "The name of this cluster, which is stored in the second one. Never change it.")
	flag.StringVar(&c.targetName, "target-name", "", "The name of the second cluster. Never change it.")
	flag.DurationVar(&c.interval, "sweep-interval", 5*time.Minute, "Pause between sweeps.")
	flag.DurationVar(&c.minAge, "sweep-min-age", 10*time.Minute, "How long a Secret is seen orphaned before a sweep deletes it; 0 means no wait.")
	flag.BoolVar(&c.dryRun, "sweep-dry-run", false, "Log the orphans, and delete none.")
	logging := zap.Options{}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	if err := run(ctrl.SetupSignalHandler(), options, c); err != nil {
		ctrl.Log.Error(err, "The operator stopped")
		os.Exit(1)
	}
}

func run(ctx context.Context, options ctrl.Options, c settings) error {
	home, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	if c.metrics, err = secretkit.NewMetrics(metrics.Registry); err != nil {
		return err
	}
	mgr, _, err := newManager(ctx, home, options, c)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(ctx context.Context, home *rest.Config, options ctrl.Options, c settings) (ctrl.Manager, []*ownership.Sweeper, error) {
	if err := c.validate(); err != nil {
		return nil, nil, err
	}
	// Cache the Apps of every namespace, but only the Secrets that the operator owns.
	options.Scheme = newScheme()
	options.Cache = ownership.CacheOptions(c.namespace)
	mgr, err := ctrl.NewManager(home, options)
	if err != nil {
		return nil, nil, err
	}
	r := &Reconciler{
		Writer: secretkit.NewWriter(mgr), Namespace: c.namespace, SharedNamespace: c.sharedNamespace,
		HomeName: c.homeName, TargetName: c.targetName,
	}
	r.Metrics = c.metrics
	if c.targetKubeconfig != "" {
		if r.Target, err = addTarget(mgr, c.targetKubeconfig, c.namespace); err != nil {
			return nil, nil, fmt.Errorf("--target-kubeconfig %q: %w", c.targetKubeconfig, err)
		}
	}
	var sweepers []*ownership.Sweeper
	for _, w := range r.writers() {
		sweeper := r.sweeper(w)
		sweeper.Interval = c.interval
		sweeper.MinAge = cmp.Or(c.minAge, -1) // For MinAge, zero means the default and negative means no wait.
		sweeper.DryRun = c.dryRun
		if err := mgr.Add(sweeper); err != nil {
			return nil, nil, err
		}
		sweepers = append(sweepers, sweeper)
	}
	return mgr, sweepers, errors.Join(
		r.SetupWithManager(ctx, mgr),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	)
}

func (c settings) validate() error {
	if problems := validation.IsDNS1123Label(c.namespace); len(problems) > 0 {
		return fmt.Errorf("--namespace %q: %s", c.namespace, problems[0])
	}
	if problems := validation.IsDNS1123Label(c.sharedNamespace); len(problems) > 0 {
		return fmt.Errorf("--shared-namespace %q: %s", c.sharedNamespace, problems[0])
	}
	for _, name := range []string{c.homeName, c.targetName} {
		if (strings.TrimSpace(name) == "") != (c.targetKubeconfig == "") {
			return errors.New("set all of --target-kubeconfig, --home-name and --target-name, or none")
		}
	}
	return nil
}
