package actor

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Recast creates owner i again as next, so that an immutable field may differ too. It deletes
// the sources that only the earlier version names, and writes the others. If next is nil, those
// only have other passwords.
func (a *Actors) Recast(i int, next client.Object, sources []*corev1.Secret) error {
	for _, source := range sources {
		if _, err := a.EditSource(source); err != nil {
			return err
		}
		text := "someone writes " + cluster.SecretID(source).String()
		if next == nil {
			text += ", with punctuation, a space or a final line break in its passwords"
		}
		a.Record.EndLine(text)
	}
	if next == nil {
		return nil
	}
	edit := state.Between(state.Flatten(a.applied[a.Owners[i]]), state.Flatten(next))
	for _, id := range a.sourceIDs() {
		renamed := slices.ContainsFunc(edit, func(d state.Difference) bool { return d.A == id.Name || d.A == id.Namespace+"/"+id.Name })
		moved := slices.ContainsFunc(sources, func(s *corev1.Secret) bool { return s.Name == id.Name && s.Namespace != id.Namespace })
		if renamed || moved {
			delete(a.sources, id)
			if err := a.remove(id); err != nil {
				return err
			}
			a.Record.EndLine("there is no " + id.String())
		}
	}
	if err := a.remove(a.Owners[i]); err != nil {
		return err
	}
	return a.Create(i, next)
}

// Track marks the owners and the sources as GitOps tools do.
func (a *Actors) Track() error {
	pick := func(stored *cluster.Stored) bool {
		return slices.Contains(a.Owners, stored.Flat.ID) || a.sources[stored.Flat.ID] != nil
	}
	return a.updateAsOther("adds the tracking labels of a GitOps tool to", "the owners and the sources", pick, func(_ client.Client, obj client.Object) error {
		for _, field := range trace.TrackingKeys {
			if key, isLabel := strings.CutPrefix(field, "labels."); isLabel {
				obj.SetLabels(withKey(obj.GetLabels(), key, trace.TrackedBy))
			} else {
				obj.SetAnnotations(withKey(obj.GetAnnotations(), strings.TrimPrefix(field, "annotations."), trace.TrackedBy))
			}
		}
		return nil
	})
}

// Backdate makes the certificates and JWTs that the operator has issued, and that expire before
// a time, so much older that they have expired.
func (a *Actors) Backdate(now, before time.Time) error {
	var stored, supplied, replacements []string
	for _, obj := range a.Cluster.All() {
		values := slices.Sorted(maps.Values(obj.Flat.Fields))
		stored = append(stored, values...)
		if !obj.Made && obj.Written == 0 || a.Cluster.Claimed(obj.Flat.ID) {
			supplied = append(supplied, values...)
		}
	}
	for _, text := range stored {
		if e := content.ExpiringIn(text); e != nil && e.Expires.Before(before) && !slices.ContainsFunc(supplied, e.In) {
			old, older, err := e.Backdate(e.Expires.Sub(now)+time.Hour, stored)
			if err != nil {
				continue // Package x509 reads more than it writes.
			}
			replacements = append(replacements, old, older)
		}
	}
	replacer := strings.NewReplacer(replacements...)
	pick := func(obj *cluster.Stored) bool {
		changes := slices.ContainsFunc(slices.Collect(maps.Values(obj.Flat.Fields)), func(text string) bool { return replacer.Replace(text) != text })
		return isOutput(obj) && obj.Flat.Fields["immutable"] == "" && changes
	}
	return a.updateAsOther("puts an expired copy of each certificate or JWT into", "its Secrets", pick, func(_ client.Client, obj client.Object) error {
		secret := cluster.AsSecret(obj)
		for key, value := range secret.Data {
			secret.Data[key] = []byte(replacer.Replace(string(value)))
		}
		return nil
	})
}
