package secrettest_test

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

// These habits come close to the rules that read one settled state.
var consumerHabits = map[string]habit{
	"leaves renewal to the controller that issues its source": func(s *subject) script {
		cert, key, err := gallery.Issue(nil, "")
		if err != nil {
			panic(err)
		}
		s.Objects = []client.Object{&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "issued"}, Data: map[string][]byte{"tls.crt": cert, "tls.key": key}}}
		s.Strict = true // The certificate lasts for years.
		s.Never = []secrettest.Action{secrettest.SecondOwner}
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			issued := &corev1.Secret{}
			if err := env.Client.Get(ctx, client.ObjectKey{Namespace: "shop", Name: "issued"}, issued); err != nil {
				return err
			}
			_, err := keep(ctx, env, app, "trust", func(secret *corev1.Secret) { secret.Data["ca.crt"] = issued.Data["tls.crt"] })
			return err
		}
	},
	"refers to an optional Secret, and to one that the user makes": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, err := deploy(ctx, env, app, func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
				{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "overrides"}, Optional: ptr.To(true)}},
				{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: app.Spec.Host}}},
			}
		})
		return errors.Join(err, keepPassword(ctx, env, app))
	}),
	"labels each Secret by its component": plainly(func(ctx context.Context, env secrettest.Env, app *gallery.App) (err error) {
		for _, component := range []string{"auth", "cache"} {
			_, keepErr := keep(ctx, env, app, component, func(secret *corev1.Secret) {
				password(app, secret)
				metav1.SetMetaDataLabel(&secret.ObjectMeta, "example.com/"+component, "true")
				metav1.SetMetaDataLabel(&secret.ObjectMeta, "team", component)
			})
			err = errors.Join(err, keepErr)
		}
		return err
	}),
	"does without a list that its role forbids": func(s *subject) script {
		s.Manifests = append(slices.Clip(s.Manifests), "testdata/roles/base.yaml", "testdata/roles/watch.yaml", "testdata/roles/update.yaml")
		return func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			_ = env.Live.List(ctx, &corev1.ConfigMapList{}) // Nothing depends on the answer.
			return keepPassword(ctx, env, app)
		}
	},
}
