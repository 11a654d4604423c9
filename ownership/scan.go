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

// A scan sorts Secrets into those that stay and those that are to go.
type scan struct {
	// judge returns why a Secret stays. With no reason, it is to go.
	judge    func(*metav1.ObjectMeta) (Reason, error)
	report   Report
	unwanted []*metav1.ObjectMeta
	unseen   []string // the namespaces that could not be listed to the end

	recorded  map[string]bool // the values of Label on Secrets that have a record
	labelOnly []labelledSecret
}

type labelledSecret struct {
	client.ObjectKey
	label string
}

// passOver is the reason for a Secret that is none of the scan's business.
const passOver Reason = "-"

func (s *scan) visit(secret *metav1.ObjectMeta) {
	uid, recorded := secret.Labels[Label], metav1.HasAnnotation(*secret, record.Annotation)
	if recorded {
		if s.recorded == nil {
			s.recorded = map[string]bool{}
		}
		s.recorded[uid] = true
	}
	switch reason, err := s.judge(secret); {
	case reason == passOver:
	case !recorded && !slices.ContainsFunc(secret.OwnerReferences, func(ref metav1.OwnerReference) bool { return string(ref.UID) == uid }):
		s.labelOnly = append(s.labelOnly, labelledSecret{keyOf(secret), uid})
	case reason != "":
		s.report.keep(secret, reason, err)
	case secret.DeletionTimestamp != nil:
		s.report.keep(secret, ReasonTerminating, nil)
	default:
		s.unwanted = append(s.unwanted, secret.DeepCopy()) // lets go of the page
	}
}

// end reports the Secrets that have the label and no more. Some replicators copy only
// labels, so one is taken for a copy if it has an original, and else has lost its record.
func (s *scan) end() {
	for _, secret := range s.labelOnly {
		reason := ReasonUnreadableRecord
		if s.recorded[secret.label] {
			reason = ReasonCopied
		}
		s.report.keep(&metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}, reason, nil)
	}
}

// scope returns the namespaces to list, where "" is all. Splitting a flag at
// commas leaves spaces and blanks, and a blank must not widen a limit.
func scope(namespaces []string) []string {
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

// checkScope refuses what cannot be a namespace, which would list as empty.
func checkScope(namespaces []string) error {
	for _, name := range scope(namespaces) {
		if name != metav1.NamespaceAll && len(validation.IsDNS1123Label(name)) > 0 {
			return fault.Invalid.Errorf("field Namespaces: %.70q is not a namespace's name; to look everywhere, list none", name)
		}
	}
	return nil
}

// list visits the metadata of the selected Secrets. A namespace that cannot be
// listed does not stop the others.
func (s *scan) list(ctx context.Context, reader client.Reader, namespaces []string, selector labels.Selector) error {
	var errs []error
	for _, namespace := range scope(namespaces) {
		before := *s
		for restarts := 0; ; restarts++ {
			s.report.Counts = maps.Clone(before.report.Counts)
			err := s.pages(ctx, reader, &client.ListOptions{Namespace: namespace, LabelSelector: selector, Limit: pageSize})
			if expired(err) && restarts < maxRestarts {
				*s = before
				continue
			}
			if err != nil {
				s.unseen = append(s.unseen, namespace)
				errs = append(errs, fmt.Errorf("listing secrets: %w", err))
			}
			break
		}
	}
	s.end()
	return errors.Join(errs...)
}

func (s *scan) pages(ctx context.Context, reader client.Reader, opts *client.ListOptions) error {
	for {
		page := &metav1.PartialObjectMetadataList{}
		page.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
		err := reader.List(quiet.Context(ctx), page, opts)
		// For an expired token the server offers one that goes on from the same
		// key, in a newer list. Nothing here needs the list to be of one moment.
		var status apierrors.APIStatus
		if expired(err) && errors.As(err, &status) {
			if next := status.Status().Continue; next != "" && next != opts.Continue {
				opts.Continue = next
				continue
			}
		}
		if err != nil {
			return err
		}
		for i := range page.Items {
			s.visit(&page.Items[i].ObjectMeta)
		}
		if opts.Continue = page.Continue; opts.Continue == "" {
			return nil
		}
	}
}

func expired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// delete deletes a Secret as it was listed, and reports the outcome.
func (s *scan) delete(ctx context.Context, secrets live.Secrets, secret *metav1.ObjectMeta) error {
	err := secrets.Delete(ctx, &corev1.Secret{ObjectMeta: *secret})
	switch {
	case errors.Is(err, live.ErrStale):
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

// inspect returns a labelled Secret's record, or why nothing may delete it.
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
