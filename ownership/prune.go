package ownership

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
)

// PruneOptions says which of an owner's Secrets are still wanted.
type PruneOptions struct {
	// Keep has the wanted Secrets. An empty namespace means the owner's.
	// The versions of a wanted Secret are wanted too.
	Keep []client.ObjectKey
	// Manager is the one whose Secrets are pruned, as in Options.
	Manager string
	// Family limits it to the Secrets of one Options.Family. Empty means those that have none.
	Family string
	// ReportUnlabelled also reports the unwanted Secrets that have a reference to the owner
	// and not Label, such as those from before the library. Their family is not known, so list
	// every wanted Secret in Keep. It deletes none of them, and costs a live list in each call.
	ReportUnlabelled bool
	// DeleteGenerated also deletes Secrets with values that cannot be made again:
	// generated ones, and those kept under the policy None. Without it those are
	// kept and reported, as is any Secret whose data secretkit.Writer did not write.
	DeleteGenerated bool
}

// Prune deletes the owner's Secrets that are no longer wanted, as after a rename,
// and reports the unwanted ones that remain. It spares another manager's, and
// passes over those of another family.
//
// With nothing to delete and a cached Client it makes no request. Otherwise it
// confirms live that owner is current, since an old spec would name old Secrets.
func (c *Cleaner) Prune(ctx context.Context, owner client.Object, opts PruneOptions) (Report, error) {
	id, err := c.identify(owner)
	if err != nil {
		return Report{}, err
	}
	wanted := map[client.ObjectKey]bool{}
	for _, key := range opts.Keep {
		if key.Namespace == "" {
			key.Namespace = id.Namespace
		}
		if key.Namespace == "" || key.Name == "" {
			return Report{}, fault.Invalid.Errorf("secret %q in Keep needs a name, and under a cluster-scoped owner a namespace", key)
		}
		wanted[key] = true
	}
	report, err := c.prune(ctx, id, opts, wanted)
	if err == nil && opts.ReportUnlabelled {
		err = c.reportUnlabelled(ctx, id, wanted, &report)
	}
	return report, err
}

func (c *Cleaner) reportUnlabelled(ctx context.Context, owner live.Owner, wanted map[client.ObjectKey]bool, report *Report) error {
	namespaces := c.Namespaces
	if owner.Namespace != "" { // A reference reaches no further.
		namespaces = []string{owner.Namespace}
	}
	var unwanted []*metav1.ObjectMeta
	found := scan{judge: func(secret *metav1.ObjectMeta) (Reason, error) {
		key := keyOf(secret)
		if !wanted[key] && slices.ContainsFunc(secret.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID }) {
			wanted[key] = true // in case the list starts again
			unwanted = append(unwanted, &metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name})
		}
		return passOver, nil
	}}
	lacks, _ := labels.NewRequirement(Label, selection.DoesNotExist, nil) // the key is valid
	err := found.list(ctx, c.Live, namespaces, labels.NewSelector().Add(*lacks))
	for _, secret := range unwanted {
		report.keep(secret, ReasonUnlabelled, nil)
	}
	return err
}

func (c *Cleaner) prune(ctx context.Context, id live.Owner, opts PruneOptions, wanted map[client.ObjectKey]bool) (Report, error) {
	if cached := newPruning(id, opts, wanted); cached.listCached(ctx, c) && len(cached.unwanted) == 0 {
		return cached.report, nil
	}
	found := newPruning(id, opts, wanted)
	err := found.list(ctx, c.Live, c.Namespaces, id.Selector())
	found.follow()
	if len(found.unwanted) > 0 {
		if err := id.Confirm(ctx, c.Live, true); err != nil {
			return Report{}, err
		}
	}
	return c.deleteUnwanted(ctx, &found.scan, err)
}

// A pruning is one look at an owner's Secrets.
type pruning struct {
	scan
	PruneOptions
	owner  live.Owner
	wanted map[client.ObjectKey]bool
	// reasons says why each Secret stays, and is empty for one that goes.
	reasons map[client.ObjectKey]Reason
	// leaders has the Secret that another follows, by the follower.
	leaders map[client.ObjectKey]client.ObjectKey
}

func newPruning(owner live.Owner, opts PruneOptions, wanted map[client.ObjectKey]bool) *pruning {
	p := &pruning{PruneOptions: opts, owner: owner, wanted: wanted, reasons: map[client.ObjectKey]Reason{}, leaders: map[client.ObjectKey]client.ObjectKey{}}
	p.judge = p.reasonToKeep
	return p
}

func (p *pruning) reasonToKeep(secret *metav1.ObjectMeta) (Reason, error) {
	rec, reason, err := inspectFor(p.owner, secret)
	key, leader := keyOf(secret), client.ObjectKey{Namespace: secret.Namespace, Name: rec.Follows()}
	if p.wanted[key] || p.wanted[leader] || reason == passOver || secret.Labels[record.FamilyLabel] != p.Family {
		return passOver, nil
	}
	own, listed := rec.Managers[p.Manager]
	switch {
	case reason != "":
	case len(rec.Guests) > 0, len(rec.Managers) > 1, len(rec.Managers) == 1 && !own.Owns:
		reason = ReasonOtherManager
	case leader.Name != "":
		p.leaders[key] = leader
	case !listed:
		reason = ReasonOtherManager
	case !p.DeleteGenerated && mayBeGenerated(own):
		reason = ReasonGenerated
	}
	p.reasons[key] = reason
	return reason, err
}

func mayBeGenerated(s record.Share) bool {
	for _, key := range s.Keys {
		if key.Generated || key.Keep {
			return true
		}
	}
	return len(s.Keys) == 0 // so nothing is known of its data
}

// follow gives each follower the fate of its leader, which alone records whether the
// values were generated. The leaders go last.
func (p *pruning) follow() {
	var followers, leaders []*metav1.ObjectMeta
	for _, secret := range p.unwanted {
		leader, follows := p.leaders[keyOf(secret)]
		switch reason, seen := p.reasons[leader]; {
		case !follows:
			leaders = append(leaders, secret)
		case reason != "":
			p.report.keep(secret, reason, nil)
		case !seen && !p.DeleteGenerated:
			p.report.keep(secret, ReasonGenerated, nil)
		default:
			followers = append(followers, secret)
		}
	}
	p.unwanted = slices.Concat(followers, leaders)
}

// listCached reports whether the cache can be believed. One that shows no wanted
// Secret, or no record on any, may be one that drops them.
func (p *pruning) listCached(ctx context.Context, c *Cleaner) bool {
	var seen bool
	for _, namespace := range scope(c.Namespaces) {
		secrets, err := c.secrets().CachedOf(ctx, p.owner, namespace)
		if err != nil {
			return false
		}
		// A cache lists in map order.
		slices.SortFunc(secrets, func(a, b corev1.Secret) int {
			return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
		})
		for i := range secrets {
			p.visit(&secrets[i].ObjectMeta)
			seen = true
		}
	}
	p.end()
	p.follow()
	return len(p.recorded) > 0 || !seen && len(p.wanted) == 0
}
