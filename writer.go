package secretkit

import (
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/ownership"
)

// Writer writes Secrets and other child objects. Create one with [NewWriter].
//
// A Writer is safe for concurrent use, and saves requests if you keep it. It logs each write to the
// context's logger at debug level, with key names and no values.
type Writer struct {
	// Client makes the writes and the cached reads. Use mgr.GetClient(). If its cache has
	// not synced after two seconds, as under a role without list and watch, reads go to
	// Live until it has.
	Client client.Client
	// Live reads directly from the API server. Use mgr.GetAPIReader(). Calls return an
	// error if it is nil, mgr.GetClient(), a cache.Cache or a [snapshot.Reader].
	Live client.Reader

	// Recorder, if set, records an event on the owner for each change of a Secret, and for each
	// problem that a person has to see to.
	Recorder events.EventRecorder
	// Metrics, if set, counts writes and rotations, and reports when certificates expire.
	Metrics *Metrics
}

// NewWriter returns a Writer that uses the client and the API reader of a
// controller-runtime Manager.
func NewWriter(mgr interface {
	GetClient() client.Client
	GetAPIReader() client.Reader
}) *Writer {
	return &Writer{Client: mgr.GetClient(), Live: mgr.GetAPIReader()}
}

// Cleaner returns an [ownership.Cleaner] that uses w's clients. It looks for Secrets in the
// given namespaces, or in all namespaces if none is given.
func (w *Writer) Cleaner(namespaces ...string) *ownership.Cleaner {
	return &ownership.Cleaner{Client: w.Client, Live: w.Live, Namespaces: namespaces}
}

// Sweeper returns an [ownership.Sweeper] that uses w's clients and Metrics. Pass one object
// of each owner kind, and add the sweeper to your Manager with mgr.Add.
func (w *Writer) Sweeper(owners ...client.Object) *ownership.Sweeper {
	return &ownership.Sweeper{Client: w.Client, Live: w.Live, Owners: owners, OnSweep: func(report ownership.Report, err error) {
		w.Metrics.ObserveSweep(report, err)
	}}
}

func (w *Writer) clients() live.Objects { return live.Objects{Client: w.Client, Live: w.Live} }
