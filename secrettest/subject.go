package secrettest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// Subject describes the operator under test. It needs Scheme, Setup or New, and
// Manifests or Owner. An owner is a resource that the operator reconciles, and a
// source is a Secret that it reads and someone else writes.
//
// Stable, Public and Confidential list data keys. An entry is a key, as in
// "password", or a Secret's name and a key, as in "*-app/password". In both
// parts * matches any run of characters.
type Subject struct {
	// Scheme knows the owner's kind, core/v1, and whatever else the operator uses.
	Scheme *runtime.Scheme
	// Manifests are YAML files or folders: CRDs, sample resources, and whatever
	// else exists beforehand. Their Secrets are sources. Unless Owner is set, their
	// custom resources are the owners, and are edited as their schema allows.
	// An object with no namespace goes into "default".
	Manifests []string
	// Setup adds the controllers to a manager, as main does. It is called again at
	// each restart. Without New, the whole operator runs under that manager. With
	// New, it is used only for the rule Notices.
	Setup func(manager.Manager) error
	// Options sets what main sets, such as cache filters. Whatever it says, the
	// manager listens on no port and elects no leader.
	Options func(*manager.Options)
	// New builds one reconciler, which is then called directly. It is called again
	// at each restart.
	New func(Env) reconcile.Reconciler

	// Ignore lists the IDs of accepted findings. * matches any run of characters.
	Ignore []string
	// Invariants are the author's own rules.
	Invariants []Invariant
	// Stable lists the data keys that must never change once stored. With neither
	// Stable nor Owner, no generated value may change because of a fault or a restart.
	Stable []string

	// Owner draws the object that is reconciled. The first draw of a schedule is
	// created. Later draws are edits of it, and their names are ignored. An empty
	// name means "owner", and an empty namespace "default".
	Owner func(*rapid.T) client.Object
	// Objects exist before the owner does, with their status. Those without a
	// namespace go into the owner's, unless their kind is cluster-scoped.
	Objects []client.Object
	// Sources draws more sources. It is given the first owner. Its own first draw is
	// created, and later ones are edits. An empty namespace means the owner's.
	Sources func(t *rapid.T, owner client.Object) []*corev1.Secret
	// Background builds one pass of a periodic job, such as a sweeper. It is called
	// again at each restart. With it, schedules also remove finalizers by hand.
	Background func(Env) func(context.Context) error
	// Retained reports whether a Secret is meant to outlive its owner.
	Retained func(*corev1.Secret) bool

	// Probe returns what an outside store holds, by "path/key". The rules treat each
	// path like a Secret of that name, but HistoryFree and NoOrphans leave it out.
	// It is called between reconciles.
	Probe func() map[string][]byte
	// Reset empties an outside store, and clears package-level state. It is called
	// before each run of a schedule.
	Reset func()
	// EditOutside changes a value that the operator reads from an outside store, as a
	// person would. After Reset, the same number of calls must lead to the same content.
	EditOutside func()

	// Public lists keys whose values NoLeak must let pass, and Confidential those
	// that it must guard. For other keys it guards a random value unless the key
	// is named like "username" or "ca.crt", and a source's value if the key is
	// named like "password" or "token".
	Public, Confidential []string

	// Indexes are the field indexes that the reconciler of New, or an Invariant,
	// lists by. A manager has those that Setup adds.
	Indexes []sim.Index
	// ClusterScoped lists the custom kinds that have no namespace, and no CRD in Manifests.
	ClusterScoped []client.Object

	// Skip switches rules off.
	Skip []Rule
	// Never keeps actions out of the schedules.
	Never []Action
	// Schedules is about how many schedules to try. Where runs are cheap, Check tries up
	// to twice as many more, to reach every single fault. Zero means the value of
	// -rapid.checks, which is 100. It means fewer with -short, with Config, and for a
	// whole operator that makes many calls or runs in real time.
	Schedules int

	// RealTime runs the operator outside testing/synctest, so that it can use
	// the network. Only Env.Clock then follows the schedule.
	RealTime bool
	// Config runs the schedules on a real API server, and implies RealTime. The
	// server must serve the owner's kind. Check creates the namespaces that it
	// needs, and deletes the other objects that it or the operator created.
	Config *rest.Config
}

// An Invariant is a rule of the author's own.
type Invariant struct {
	// Name is the Rule and the ID of its Finding.
	Name string
	// Settled has it checked only when the operator has nothing left to do. Otherwise
	// it is also checked after each of its writes, to an outside store too.
	Settled bool
	// Check returns an error if the rule is broken. The reader never lags or fails,
	// and has the field indexes of Subject.Indexes. Check must call neither the
	// operator's clients nor t.Fatal.
	Check func(context.Context, client.Reader) error
}

// An Action is something that the world does to a controller in a schedule.
type Action string

// The actions that Subject.Never can leave out.
const (
	EditOwner       Action = "edit-owner"       // edit the owner
	RecreateOwner   Action = "recreate-owner"   // create a deleted owner again
	Restore         Action = "restore"          // restore from a backup: new UIDs, no owner references, no status
	LagCache        Action = "lag-cache"        // keep changes from the cache for a while
	AddKeys         Action = "add-keys"         // another actor adds labels, annotations, data keys, owner references or finalizers
	TakeName        Action = "take-name"        // another actor creates a Secret just before the reconciler does
	DeleteSource    Action = "delete-source"    // a source Secret is late, is missing for a while, or is gone when a finalizer runs
	DropFinalizers  Action = "drop-finalizers"  // someone removes a deleted owner's finalizers; only with Subject.Background
	RollOut         Action = "roll-out"         // workloads roll out, and Jobs complete
	DeleteOutput    Action = "delete-output"    // someone deletes a Secret that the operator has made
	DeleteNamespace Action = "delete-namespace" // someone deletes the owner's namespace
	EmptySource     Action = "empty-source"     // a source Secret has an empty value, or no keys
	SecondOwner     Action = "second-owner"     // a copy of the owner is created beside it
)

func (s *Subject) allows(action Action) bool { return !slices.Contains(s.Never, action) }

// whole reports whether the whole operator runs under a manager.
func (s *Subject) whole() bool { return s.New == nil }

func (s *Subject) validate() error {
	switch {
	case s.Scheme == nil:
		return errors.New("Subject.Scheme is nil")
	case s.New == nil && s.Setup == nil:
		return errors.New("Subject.New is nil, and so is Subject.Setup; set Setup to run the whole operator")
	case s.Owner == nil && len(s.Manifests) == 0:
		return errors.New("Subject.Owner is nil, and Subject.Manifests is empty; list the CRDs and a sample there")
	case !s.Scheme.Recognizes(corev1.SchemeGroupVersion.WithKind("Secret")):
		return errors.New("Subject.Scheme does not know Secrets; call corev1.AddToScheme on it")
	case s.Schedules < 0:
		return fmt.Errorf("Subject.Schedules is %d; want zero or more", s.Schedules)
	case s.Probe != nil && s.Reset == nil:
		return errors.New("Subject.Probe needs Subject.Reset, since each schedule starts with an empty store")
	case s.EditOutside != nil && s.Reset == nil:
		return errors.New("Subject.EditOutside needs Subject.Reset, since each schedule starts with the same store")
	case s.Options != nil && s.Setup == nil:
		return errors.New("Subject.Options needs Subject.Setup, since there is no manager without it")
	}
	if i := slices.Index(s.Objects, nil); i >= 0 {
		return fmt.Errorf("Subject.Objects[%d] is nil", i)
	}
	var rules []Rule
	for _, r := range rule.All() {
		rules = append(rules, Rule(r.Name))
	}
	for i, invariant := range s.Invariants {
		switch {
		case invariant.Name == "" || invariant.Check == nil:
			return fmt.Errorf("Subject.Invariants[%d] needs a Name and a Check", i)
		case slices.Contains(rules, Rule(invariant.Name)):
			return fmt.Errorf("Subject.Invariants[%d] is named %q, and so is another rule", i, invariant.Name)
		}
		rules = append(rules, Rule(invariant.Name))
	}
	for _, r := range s.Skip {
		if !slices.Contains(rules, r) {
			return fmt.Errorf("Subject.Skip has the unknown rule %q; the rules are %q", r, rules)
		}
	}
	for _, action := range s.Never {
		if !slices.Contains(schedule.Actions, string(action)) {
			return fmt.Errorf("Subject.Never has the unknown action %q; the actions are %q", action, schedule.Actions)
		}
	}
	return nil
}
