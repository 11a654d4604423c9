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

// A world is the cluster of one run, and what has happened in it.
type world struct {
	cluster *sim.Cluster
	api     client.Client
	owner   *database // the latest, or nil if it is gone
	names   []string  // of all owners so far
	made    int       // generated values
	// history has each version of each Secret that an actor has stored.
	history map[client.ObjectKey][]*corev1.Secret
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

	turns      [2]turn
	steps      []step
	violations []violation
}

func newWorld(s spec) *world {
	cluster, err := sim.New(sim.Options{Scheme: scheme})
	must(err)
	w := &world{cluster: cluster, api: cluster.Client(), history: map[client.ObjectKey][]*corev1.Secret{}, handedOut: map[string]bool{}}
	w.lost, w.rotations, w.openSince = map[client.ObjectKey]bool{}, map[string]bool{}, map[string]time.Time{}
	if s.Guest {
		must(w.api.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.key().Namespace, Name: s.Name, Labels: map[string]string{theirs: ""}},
			Data:       map[string][]byte{theirs: []byte(theirs)},
		}))
	}
	return w
}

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
	if secret := w.secret(s.key()); !s.Guest && !s.Immutable {
		secret.Labels[theirs], secret.Data[theirs] = "", []byte(theirs)
		must(w.api.Update(ctx, secret))
	}
	clear(w.handedOut)
}

func (w *world) loseRecord(key client.ObjectKey) {
	secret := w.secret(key)
	secret.Annotations = nil
	must(w.api.Update(ctx, secret))
}
