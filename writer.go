package secretkit

import (
	"cmp"

	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/own"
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

	home *Writer // set by In
}

// NewWriter returns a Writer that uses the client and the API reader of a
// controller-runtime Manager.
func NewWriter(mgr interface {
	GetClient() client.Client
	GetAPIReader() client.Reader
}) *Writer {
	return &Writer{Client: mgr.GetClient(), Live: mgr.GetAPIReader()}
}

// In returns a Writer whose objects live in another cluster. Owners are still read through w.
// home names the owners' cluster, so that two of them never take or sweep each other's Secrets;
// a plain Writer over there is yet another home. name tells this cluster from other targets.
// Neither may be empty, and both are stored, so do not change them later. A cluster.Cluster
// satisfies the interface.
//
// The objects get no owner reference, as if they were outside the owner's namespace. Use the new
// Writer's Cleaner and Sweeper to delete them, and [ownership.WatchIn] to watch them. Its Results
// ask about that cluster's pods. It has the Recorder and the Metrics that w has now.
//
// If the cluster cannot be reached, calls return [ErrUnreachable], and take nothing for absent.
// A live read of an object waits for five seconds, and any other request for fifteen. After such a wait,
// calls fail without one until the cluster answers again. w remembers that, so keep it; In is cheap
// enough to call in each reconcile. Your own requests through the new Writer's Client and Live have
// the same limits, except for subresources and DeleteAllOf.
//
// In makes no request. If an argument is invalid, every call of the new Writer says so.
func (w *Writer) In(cluster interface {
	GetClient() client.Client
	GetAPIReader() client.Reader
}, home, name string) *Writer {
	var there live.Secrets
	if !own.IsNil(cluster) {
		there = live.Secrets{Client: cluster.GetClient(), Live: cluster.GetAPIReader()}
	}
	h := (*host)(w)
	there = h.Secrets().In(there, home, name, &h.Memory().Outages)
	return &Writer{Client: there.Client, Live: there.Live, Recorder: w.Recorder, Metrics: w.Metrics, home: cmp.Or(w.home, w)}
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
		w.Metrics.observeSweep((*host)(w).Secrets().Cluster(), report, err)
	}}
}

func (w *Writer) clients() live.Objects { return live.Objects{Client: w.Client, Live: w.Live} }
