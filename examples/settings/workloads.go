package main

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
)

var components = []string{"api", "content", "worker"}

func (r *Reconciler) ensureWorkloads(ctx context.Context, app *App, settings secretkit.Result) error {
	for _, component := range components {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: metadata.ShortName(app.Name + "-" + component)}}
		if _, err := r.EnsureObject(ctx, app, d, app.ownership(), func() error {
			d.Spec.Selector = &metav1.LabelSelector{MatchLabels: app.selector(component)}
			// Stamp sets a rollout annotation, so the pods restart when settings.py changes.
			if _, err := settings.Stamp(ctx, &d.Spec.Template, "settings", settingsFile); err != nil {
				return err
			}
			return setPods(d, &d.Spec.Template, app, component, settings.Name)
		}); err != nil {
			return err
		}
	}
	s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: metadata.ShortName(app.Name + "-api")}}
	_, err := r.EnsureObject(ctx, app, s, app.ownership(), func() error {
		port := findOrAppend(&s.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == "http" })
		s.Spec.Selector = app.selector("api")
		port.Name = "http"
		port.Port = 80
		port.TargetPort = intstr.FromInt32(8000)
		return nil
	})
	return err
}

// setPods fills in a pod template. It sets fields one by one to keep the API server's defaults
// and anything that other controllers or users added.
func setPods(workload metav1.Object, pods *corev1.PodTemplateSpec, app *App, component, secret string) (err error) {
	volume := findOrAppend(&pods.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "settings" })
	volume.Name = "settings"
	volume.VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
		SecretName: secret, Items: []corev1.KeyToPath{{Key: settingsFile, Path: settingsFile}}, DefaultMode: new(int32(0o644)),
	}}
	container := findOrAppend(&pods.Spec.Containers, func(c corev1.Container) bool { return c.Name == component })
	container.Name = component
	container.Image = app.Spec.Image
	container.Args = []string{component}
	mount := findOrAppend(&container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name })
	mount.Name = volume.Name
	mount.MountPath = "/etc/app"
	mount.ReadOnly = true

	want := metadata.Set{Labels: app.selector(component)}
	if app.Spec.PodsInheritMetadata { // This is opt-in, because any change here restarts the pods.
		if want, _, err = (ownership.Options{Inherit: inheritedLabels, Fixed: want}).Metadata(app); err != nil {
			return err
		}
	}
	_, err = metadata.ApplyToTemplate(workload, pods, want)
	return err
}

// findOrAppend returns the first matching element of list. If none matches, it appends a zero
// element and returns that.
func findOrAppend[T any](list *[]T, matches func(T) bool) *T {
	if i := slices.IndexFunc(*list, matches); i >= 0 {
		return &(*list)[i]
	}
	*list = append(*list, *new(T))
	return &(*list)[len(*list)-1]
}
