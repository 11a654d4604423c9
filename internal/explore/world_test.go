package explore

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/sim"
)

var ctx = context.Background()

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// theirs names the label and the key that someone else has put on a Secret.
const theirs = "theirs"

// A run is the cluster that holds the Secrets, and what has happened in it.
type run struct {
	cluster *sim.Cluster
	api     client.Client
	made    int // generated values
	// history has each version of each Secret that an actor has stored.
	history   map[client.ObjectKey][]*corev1.Secret
	createdBy map[client.ObjectKey]*world

	turns      [2]turn
	steps      []step
	violations []violation
}

// A world is a run as the operator of one home sees it. Most runs have only one.
type world struct {
	*run
	homeName    string       // empty if the owners are in the cluster of the Secrets
	homeCluster *sim.Cluster // has the owners and the source
	homeAPI     client.Client

	owner *database // the latest, or nil if it is gone
	names []string  // of all owners so far
	// source has each state of the source so far, and reached the one that each copy has come to.
	source  []sourceState
	reached map[client.ObjectKey]int
	// handedOut has the immutable versions that an actor has confirmed, as before it points pods there.
	handedOut map[string]bool
	unwanted  []byte // the next value that an actor may abandon
	// issued has the protected passwords that this owner's actors have been given, and lost the
	// Secrets that a person has deleted.
	issued map[client.ObjectKey][]byte
	lost   map[client.ObjectKey]bool
	later  time.Duration // added to the operator's clock

	gates
	abandoned *abandonment    // nil once another rotation has started
	rotations map[string]bool // the names of all so far
}

// newCluster gives out the same UIDs each time, as do clusters that were restored from one backup.
func newCluster() *sim.Cluster {
	cluster, err := sim.New(sim.Options{Scheme: scheme})
	must(err)
	return cluster
}

func newRun() *run {
	cluster := newCluster()
	return &run{cluster: cluster, api: cluster.Client(), history: map[client.ObjectKey][]*corev1.Secret{}, createdBy: map[client.ObjectKey]*world{}}
}

func (r *run) newWorld(homeName string, s spec) *world {
	w := &world{run: r, homeCluster: r.cluster, handedOut: map[string]bool{}, reached: map[client.ObjectKey]int{}}
	w.lost, w.rotations, w.openSince = map[client.ObjectKey]bool{}, map[string]bool{}, map[string]time.Time{}
	if s.Remote {
		w.homeName, w.homeCluster = homeName, newCluster()
	}
	w.homeAPI = w.homeCluster.Client()
	if s.Guest {
		must(w.api.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.key().Namespace, Name: s.Name, Labels: map[string]string{theirs: ""}},
			Data:       map[string][]byte{theirs: []byte(theirs)},
		}))
	}
	return w
}

// revision changes with each write to either cluster.
func (w *world) revision() int64 { return w.cluster.Revision() + w.homeCluster.Revision() }

// secret returns nil for one that is absent.
func (w *world) secret(key client.ObjectKey) *corev1.Secret {
	secret := &corev1.Secret{}
	if w.api.Get(ctx, key, secret) != nil {
		return nil
	}
	return secret
}

func (w *world) secrets() []corev1.Secret {
	var list corev1.SecretList
	must(w.api.List(ctx, &list))
	return list.Items
}

// settleOn creates an owner and its Secrets, and has someone else add to them.
func (w *world) settleOn(s spec) {
	if s.Begins != "" {
		w.settleInStage(s)
	} else {
		w.createOwner("db", s)
		for _, manager := range s.managers() {
			must(w.actor("the first reconcile", manager).reconcile())
		}
	}
	for _, key := range s.keys() {
		if secret := w.secret(key); !s.Guest && !s.Immutable && (!s.Copy || s.Mixed) {
			secret.Labels[theirs], secret.Data[theirs] = "", []byte(theirs)
			must(w.api.Update(ctx, secret))
		}
	}
	clear(w.handedOut)
}

func (w *world) loseRecord(key client.ObjectKey) {
	secret := w.secret(key)
	secret.Annotations = nil
	must(w.api.Update(ctx, secret))
}
