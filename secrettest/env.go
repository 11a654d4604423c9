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

// Env holds the dependencies that a reconciler normally gets from a manager. Its
// fields and methods are safe for concurrent use.
type Env struct {
	// Client replaces mgr.GetClient(). It may lag, fail, or lose a reply.
	Client client.Client
	// Live replaces mgr.GetAPIReader(). It may fail, and never lags.
	Live client.Reader
	// Config replaces mgr.GetConfig(), for clientsets and discovery. Their
	// requests may fail or lose a reply.
	Config *rest.Config
	// Recorder replaces mgr.GetEventRecorder(name).
	Recorder events.EventRecorder
	// LegacyRecorder replaces mgr.GetEventRecorderFor(name).
	LegacyRecorder record.EventRecorder
	// Log is the logger that [NoLeak] reads. The context of each reconcile has it too.
	Log logr.Logger
	// Clock returns the simulated time of the schedule. time.Now returns the same
	// time, unless Subject.RealTime or Subject.Config is set.
	Clock clock.PassiveClock

	cluster *cluster.Cluster
}

// EnvOf returns the Env of the manager that is passed to Subject.Setup, so that Setup
// can use [Env.ReadOutside] and [Env.WriteOutside]. For a manager that [Check] did
// not create, it returns the zero Env.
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

// ReadOutside lets the schedule inject a fault into one read from an outside store.
// It either calls read, or returns an error without calling it. On the zero Env, it
// always calls read.
func (e Env) ReadOutside(read func() error) error {
	if e.cluster == nil {
		return read()
	}
	return e.cluster.ReadOutside(read)
}

// WriteOutside lets the schedule inject a fault into one write to an outside store.
// It calls write, or returns an error without calling it, or calls it and then
// returns an error as if the reply were lost. On the zero Env, it always calls write
// and returns its result.
func (e Env) WriteOutside(write func() error) error {
	if e.cluster == nil {
		return write()
	}
	return e.cluster.WriteOutside(write)
}
