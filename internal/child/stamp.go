package child

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/stamp"
)

// StampConfig implements secretkit.Result.StampConfig.
func StampConfig(ctx context.Context, content stamp.Content, config runtime.ApplyConfiguration, name string, keys []string) (changed bool, err error) {
	s, err := content.Stamp(name, keys)
	if err != nil {
		return false, err
	}
	a, err := decodeConfig(content.Stored.Clients(), config)
	if err != nil {
		return false, content.Stored.Wrap(err)
	}
	confirm := func(ctx context.Context) error {
		// An included digest may come from the owner's spec.
		if err := content.Stored.ConfirmOwner(ctx); err != nil {
			return err
		}
		return content.Confirm(ctx)
	}
	if changed, err = a.stamp(ctx, s, confirm); err != nil {
		return false, fmt.Errorf("stamping %s %s: %w", a.GetKind(), a.GetName(), err)
	}
	return changed, nil
}

func (a *applyConfig) stamp(ctx context.Context, s stamp.Stamp, confirm func(context.Context) error) (changed bool, err error) {
	path := []string{"spec", "template", "metadata", "annotations"}
	if a.GetKind() == "CronJob" {
		path = slices.Insert(path, 0, "spec", "jobTemplate")
	}
	if _, found, _ := unstructured.NestedFieldNoCopy(a.Object, path[:len(path)-2]...); !found {
		return false, fault.Invalid.Errorf("it has no pod template; set that first")
	}
	wanted, _, _ := unstructured.NestedStringMap(a.Object, path...) // Missing or null annotations count as empty.
	annotationsOf := func(stored client.Object) (annotations map[string]string) {
		if stored != nil {
			content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(stored) // It was decoded from JSON, so it converts.
			annotations, _, _ = unstructured.NestedStringMap(content, path...)
		}
		return annotations
	}
	// If OwnConfig read a different version than the cache has, config must stay locked to
	// that version.
	stored := a.cached(ctx)
	locked := a.GetResourceVersion()
	if stored == nil || locked != "" && locked != stored.GetResourceVersion() || !s.IsOn(annotationsOf(stored)) {
		if stored, err = a.get(ctx); err != nil {
			return false, err
		}
	}
	a.lockTo(stored)
	if locked != "" && locked != a.GetResourceVersion() {
		return false, fmt.Errorf("it has %w", fault.ErrStale)
	}
	have := annotationsOf(stored)
	if s, err = s.ForTemplate(ctx, have, false); err != nil {
		return false, err
	}
	changed = !s.IsOn(have)
	if changed {
		if err := confirm(ctx); err != nil {
			return false, err
		}
	}
	if err := unstructured.SetNestedStringMap(a.Object, s.AddTo(wanted, have), path...); err != nil {
		return false, fault.Invalid.Errorf("its pod template's metadata is not an object")
	}
	return changed, a.encode()
}
