// Pki is an operator for a clustered database. It keeps a CA, a certificate and a keystore for
// each pod, a key that signs tokens, a password with its hash, and its own webhook's certificate.
package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/webhookcert"
)

// These are for webhookcert, which also uses the controller's verbs on Secrets.
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=validatingwebhookconfigurations,resourceNames=pki-operator,verbs=get;watch;patch
// +kubebuilder:rbac:groups="",resources=namespaces,resourceNames=pki-system,verbs=get

func main() {
	options, server := managerOptions(), webhook.Options{}
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Reconcile only while holding the lease.")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Address for metrics; 0 serves none.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "Address for health probes; 0 serves none.")
	flag.IntVar(&server.Port, "webhook-port", 9443, "Port of the webhook; -1 serves none.")
	flag.StringVar(&server.Host, "webhook-host", "", "Host of the webhook's URL, if the operator runs outside the cluster.")
	logging := zap.Options{}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	options.WebhookServer = webhook.NewServer(server)
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), options)
	if err == nil {
		err = run(ctrl.SetupSignalHandler(), mgr, server.Host)
	}
	if err != nil {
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

func newReconciler(mgr ctrl.Manager) *Reconciler {
	writer := secretkit.NewWriter(mgr)
	writer.Recorder = mgr.GetEventRecorder("pki-operator")
	return &Reconciler{Writer: writer, Now: time.Now}
}

func run(ctx context.Context, mgr ctrl.Manager, webhookHost string) error {
	certificate := webhookcert.Options{Namespace: "pki-system", Service: "pki-webhook", Validating: []string{"pki-operator"}}
	if webhookHost != "" {
		certificate.Hosts = []string{webhookHost}
	}
	err := errors.Join(
		newReconciler(mgr).SetupWithManager(mgr),
		ctrl.NewWebhookManagedBy(mgr, &Cluster{}).WithValidator(validator{}).Complete(),
		webhookcert.Setup(mgr, certificate), // also adds the readiness check
		mgr.AddHealthzCheck("ping", healthz.Ping),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}
