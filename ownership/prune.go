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
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
)

// PruneOptions says which of an owner's Secrets are still wanted.
type PruneOptions struct {
	// Keep lists the Secrets that are still wanted. An empty namespace means the owner's. The
	// versions of a listed Secret are kept too.
	Keep []client.ObjectKey
	// Manager selects whose Secrets are pruned. See Options.Manager.
	Manager string
	// Family limits pruning to the Secrets with this Options.Family. Empty selects the Secrets
	// that have no family.
	Family string
	// ReportUnlabelled also reports unwanted Secrets that have an owner reference to the owner
	// but lack Label, such as Secrets written before the operator used this library. Prune
	// never deletes them. Their family is unknown, so list the wanted Secrets of every family
	// in Keep. This option costs an uncached list on each call.
	ReportUnlabelled bool
	// DeleteGenerated also deletes Secrets whose values cannot be recreated: generated values,
	// and values kept under the policy None. Without it, Prune keeps and reports those
	// Secrets, and also any Secret whose data secretkit.Writer did not write.
	DeleteGenerated bool
}

// Prune deletes the owner's Secrets that are not in opts.Keep, for example after a rename, and
// reports the unwanted Secrets that remain. It keeps and reports another manager's Secrets,
// and ignores the Secrets of other families.
//
// With a cached Client, Prune makes no request if there is nothing to delete. Before it
// deletes, it checks against the API server that owner is up to date, because an old spec
// would list the wrong Secrets.
//
// A Secret that Prune deletes, or that is gone and not in opts.Keep, does not count as lost
// (see secretkit.ErrCredentialLost). If you want it again later, it gets new values.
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

func (c *Cleaner) reportUnlabelled(ctx context.Context, owner own.Owner, wanted map[client.ObjectKey]bool, report *Report) error {
	if owner.Cluster != "" {
		return nil // No owner reference reaches there.
	}
	namespaces := c.Namespaces
	if owner.Namespace != "" { // An owner reference cannot cross namespaces.
		namespaces = []string{owner.Namespace}
	}
	var unwanted []*metav1.ObjectMeta
	found := scan{check: func(secret *metav1.ObjectMeta) (Reason, error) {
		key := keyOf(secret)
		if !wanted[key] && slices.ContainsFunc(secret.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID }) {
			wanted[key] = true // avoids a duplicate if the list restarts
			unwanted = append(unwanted, &metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name})
		}
		return reasonSkip, nil
	}}
	lacks, _ := labels.NewRequirement(Label, selection.DoesNotExist, nil) // the key is valid
	err := found.list(ctx, c.Live, namespaces, labels.NewSelector().Add(*lacks))
	for _, secret := range unwanted {
		report.keep(secret, ReasonUnlabelled, nil)
	}
	return err
}

func (c *Cleaner) prune(ctx context.Context, id own.Owner, opts PruneOptions, wanted map[client.ObjectKey]bool) (Report, error) {
	marks := id.Object.GetAnnotations()
	if cached := c.newPruneScan(id, opts, wanted); cached.listCached(ctx, c) && len(cached.unwanted)+len(cached.absentSecrets(marks)) == 0 {
		return cached.report, nil
	}
	found := c.newPruneScan(id, opts, wanted)
	err := found.list(ctx, c.Live, c.Namespaces, id.Selector())
	found.resolveVersions()
	if len(found.unwanted) > 0 || err == nil && len(found.absentSecrets(marks)) > 0 && id.Object.GetDeletionTimestamp() == nil {
		if err := found.confirmAndForget(ctx, c, err == nil); err != nil {
			return Report{}, err
		}
	}
	return c.deleteUnwanted(ctx, &found.scan, err)
}

// A pruneScan is one pass over an owner's Secrets, from the cache or the API server.
type pruneScan struct {
	scan
	PruneOptions
	owner  own.Owner
	wanted map[client.ObjectKey]bool
	// listed holds the Secrets that the scan has seen in the namespaces.
	listed     []client.ObjectKey
	namespaces []string
	// reasons says why each Secret is kept. The reason is empty for a Secret to delete.
	reasons map[client.ObjectKey]Reason
	// parents maps each version of a Secret to the Secret that it is a version of.
	parents map[client.ObjectKey]client.ObjectKey
}

func (c *Cleaner) newPruneScan(owner own.Owner, opts PruneOptions, wanted map[client.ObjectKey]bool) *pruneScan {
	p := &pruneScan{PruneOptions: opts, owner: owner, wanted: wanted, reasons: map[client.ObjectKey]Reason{}, parents: map[client.ObjectKey]client.ObjectKey{}}
	p.check = p.reasonToKeep
	p.namespaces = namespacesToList(c.Namespaces)
	return p
}

func (p *pruneScan) reasonToKeep(secret *metav1.ObjectMeta) (Reason, error) {
	rec, reason, err := inspectFor(p.owner, secret)
	key, parent := keyOf(secret), client.ObjectKey{Namespace: secret.Namespace, Name: rec.VersionOf}
	p.listed = append(p.listed, key)
	if p.wanted[key] || p.wanted[parent] || reason == reasonSkip || secret.Labels[record.FamilyLabel] != p.Family {
		return reasonSkip, nil
	}
	share, listed := rec.Managers[p.Manager]
	switch {
	case reason != "":
	case len(rec.KeysOnly) > 0, len(rec.Managers) > 1, len(rec.Managers) == 1 && !share.Owns:
		reason = ReasonOtherManager
	case parent.Name != "":
		p.parents[key] = parent
	case !listed:
		reason = ReasonOtherManager
	case !p.DeleteGenerated && mayBeGenerated(share):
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
	return len(s.Keys) == 0 && s.Source == "" // No keys are recorded, so the data could be anything.
}

// resolveVersions keeps or deletes each version together with its parent, because only the
// parent records whether the values were generated. Parents are deleted last.
func (p *pruneScan) resolveVersions() {
	var versions, parents []*metav1.ObjectMeta
	for _, secret := range p.unwanted {
		parent, isVersion := p.parents[keyOf(secret)]
		switch reason, seen := p.reasons[parent]; {
		case !isVersion:
			parents = append(parents, secret)
		case reason != "":
			p.report.keep(secret, reason, nil)
		case !seen && !p.DeleteGenerated:
			p.report.keep(secret, ReasonGenerated, nil)
		default:
			versions = append(versions, secret)
		}
	}
	p.unwanted = slices.Concat(versions, parents)
}

// listCached scans the cached Secrets and reports whether the result can be trusted. A cache
// that shows no wanted Secret, or no record on any Secret, may be filtering out Secrets or
// annotations.
func (p *pruneScan) listCached(ctx context.Context, c *Cleaner) bool {
	var seen bool
	for _, namespace := range p.namespaces {
		secrets, err := c.secrets().CachedOf(ctx, &p.owner, namespace)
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
	p.reportLabelOnly()
	p.resolveVersions()
	return len(p.recorded) > 0 || !seen && len(p.wanted) == 0
}
