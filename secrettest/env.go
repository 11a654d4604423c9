package secrettest

import (
	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
)

// Env is what a manager would give the reconciler. All of it is safe for
// concurrent use.
type Env struct {
	// Client stands for mgr.GetClient(). It may lag, fail, or lose a reply.
	Client client.Client
	// Live stands for mgr.GetAPIReader(). It may fail, and never lags.
	Live client.Reader
	// Config stands for mgr.GetConfig(), for clientsets and discovery. Their
	// requests may fail, or lose their reply.
	Config *rest.Config
	// Recorder stands for mgr.GetEventRecorder(name).
	Recorder events.EventRecorder
	// LegacyRecorder stands for mgr.GetEventRecorderFor(name).
	LegacyRecorder record.EventRecorder
	// Log is the logger that the context of each reconcile also carries.
	Log logr.Logger
	// Clock tells the time of the schedule. So does time.Now, unless
	// Subject.RealTime or Subject.Config is set.
	Clock clock.PassiveClock

	cluster *cluster.Cluster
}

// EnvOf gives Subject.Setup the Env of the run, for ReadOutside and WriteOutside.
// For a manager that Check did not make, it returns the zero Env.
func EnvOf(mgr manager.Manager) Env {
	if env, ok := driver.EnvOf(mgr); ok {
		return exportEnv(env)
	}
	return Env{}
}

func exportEnv(env driver.Env) Env {
	return Env{
		Client: env.Client, Live: env.Live, Config: env.Cluster.Config(), Log: env.Log, Clock: env.Clock, cluster: env.Cluster,
		Recorder: driver.Recorder{Record: env.Record}, LegacyRecorder: driver.LegacyRecorder{Record: env.Record},
	}
}

// ReadOutside makes one read of an outside store part of the schedule: it runs
// read, or fails without running it.
func (e Env) ReadOutside(read func() error) error {
	if e.cluster == nil {
		return read()
	}
	return e.cluster.ReadOutside(read)
}

// WriteOutside makes one write to an outside store part of the schedule: it
// runs write, fails without running it, or runs it and loses the reply.
// On a zero Env, both methods just make the call.
func (e Env) WriteOutside(write func() error) error {
	if e.cluster == nil {
		return write()
	}
	return e.cluster.WriteOutside(write)
}
