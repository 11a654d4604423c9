package ownership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/quiet"
	"github.com/secretkit/secretkit/internal/record"
)

const (
	pageSize    = 500
	maxRestarts = 3
)

// A scan sorts Secrets into those to keep and those to delete.
type scan struct {
	// check returns the reason to keep a Secret. An empty reason means delete it.
	check    func(*metav1.ObjectMeta) (Reason, error)
	report   Report
	unwanted []*metav1.ObjectMeta
	unlisted []string // the namespaces that could not be listed completely

	recorded  map[string]bool // the values of Label on Secrets that have a record
	labelOnly []labelledSecret
}

type labelledSecret struct {
	client.ObjectKey
	label string
}

// reasonSkip marks a Secret that the scan neither deletes nor reports.
const reasonSkip Reason = "-"

func (s *scan) visit(secret *metav1.ObjectMeta) {
	uid, recorded := secret.Labels[Label], metav1.HasAnnotation(*secret, record.Annotation)
	if recorded {
		if s.recorded == nil {
			s.recorded = map[string]bool{}
		}
		s.recorded[uid] = true
	}
	switch reason, err := s.check(secret); {
	case reason == reasonSkip:
	case !recorded && !slices.ContainsFunc(secret.OwnerReferences, func(ref metav1.OwnerReference) bool { return string(ref.UID) == uid }):
		s.labelOnly = append(s.labelOnly, labelledSecret{keyOf(secret), uid})
	case reason != "":
		s.report.keep(secret, reason, err)
	case secret.DeletionTimestamp != nil:
		s.report.keep(secret, ReasonTerminating, nil)
	default:
		s.unwanted = append(s.unwanted, secret.DeepCopy()) // The copy lets the page be freed.
	}
}

// reportLabelOnly reports the Secrets that have Label but neither a record nor a reference to
// the owner. Some replicators copy only labels. Such a Secret therefore counts as a clone if
// another Secret has the same label value and a record. Otherwise it has lost its record.
func (s *scan) reportLabelOnly() {
	for _, secret := range s.labelOnly {
		reason := ReasonUnreadableRecord
		if s.recorded[secret.label] {
			reason = ReasonCopied
		}
		s.report.keep(&metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}, reason, nil)
	}
}

// namespacesToList returns the namespaces to list, where "" means all. It trims spaces and
// drops blanks, which come from splitting a flag at commas. A stray blank would otherwise
// widen the list to all namespaces.
func namespacesToList(namespaces []string) []string {
	var names []string
	for _, name := range namespaces {
		if name = strings.TrimSpace(name); name != "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return []string{metav1.NamespaceAll}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// checkNamespaces returns an error for an invalid namespace name. Listing such a namespace
// would silently return nothing.
func checkNamespaces(namespaces []string) error {
	for _, name := range namespacesToList(namespaces) {
		if name != metav1.NamespaceAll && len(validation.IsDNS1123Label(name)) > 0 {
			return fault.Invalid.Errorf("field Namespaces: %.70q is not a namespace's name; to look everywhere, list none", name)
		}
	}
	return nil
}

// list visits the metadata of the selected Secrets. If one namespace cannot be listed, it
// still lists the others.
func (s *scan) list(ctx context.Context, reader client.Reader, namespaces []string, selector labels.Selector) error {
	var errs []error
	for _, namespace := range namespacesToList(namespaces) {
		before := *s
		for restarts := 0; ; restarts++ {
			s.report.Counts = maps.Clone(before.report.Counts)
			err := s.listPages(ctx, reader, &client.ListOptions{Namespace: namespace, LabelSelector: selector, Limit: pageSize})
			if expired(err) && restarts < maxRestarts {
				*s = before
				continue
			}
			if err != nil {
				s.unlisted = append(s.unlisted, namespace)
				errs = append(errs, fmt.Errorf("listing secrets: %w", err))
			}
			break
		}
	}
	s.reportLabelOnly()
	return errors.Join(errs...)
}

func (s *scan) listPages(ctx context.Context, reader client.Reader, opts *client.ListOptions) error {
	for {
		page := &metav1.PartialObjectMetadataList{}
		page.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
		err := reader.List(quiet.Context(ctx), page, opts)
		// When a continue token expires, the server offers a new token that resumes at the
		// same key in a newer list. The scan does not need a consistent snapshot, so use it.
		var status apierrors.APIStatus
		if expired(err) && errors.As(err, &status) {
			if next := status.Status().Continue; next != "" && next != opts.Continue {
				opts.Continue = next
				continue
			}
		}
		if err != nil {
			return live.About("secrets", err)
		}
		for i := range page.Items {
			s.visit(&page.Items[i].ObjectMeta)
		}
		opts.Continue = page.Continue
		if opts.Continue == "" {
			return nil
		}
	}
}

func expired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// delete deletes a Secret unless it has changed since it was listed, and adds the outcome to
// the report.
func (s *scan) delete(ctx context.Context, secrets live.Secrets, secret *metav1.ObjectMeta) error {
	err := secrets.Delete(ctx, &corev1.Secret{ObjectMeta: *secret})
	switch {
	case errors.Is(err, fault.ErrStale):
		s.report.keep(secret, ReasonChanged, err)
	case err != nil:
		s.report.keep(secret, ReasonDeleteFailed, err)
	case len(secret.Finalizers) > 0:
		s.report.keep(secret, ReasonTerminating, nil)
	default:
		s.report.Deleted = append(s.report.Deleted, keyOf(secret))
	}
	return err
}

// inspect returns a labelled Secret's record. It also returns a reason if the Secret must
// never be deleted.
func inspect(secret *metav1.ObjectMeta) (record.Record, Reason, error) {
	rec, err := record.Read(secret)
	switch {
	case err != nil || !rec.Owned():
		return rec, ReasonUnreadableRecord, err
	case !rec.Describes(secret):
		return rec, ReasonCopied, nil
	case secret.Labels[Label] != string(rec.Owner.UID):
		return rec, ReasonUIDMissing, nil
	case rec.Retained():
		return rec, ReasonRetained, nil
	}
	return rec, "", nil
}
