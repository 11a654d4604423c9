package main

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const putSecret, putService = "PUT secrets/shop-settings", "PUT services/shop-api"

var putDeployments = []string{"PUT deployments/shop-api", "PUT deployments/shop-content", "PUT deployments/shop-worker"}

func TestSampleCreatesEachObjectOnce(t *testing.T) {
	f := newFixture(t)
	f.plane.Create(t, f.namespace, "config/sample.yaml")
	f.await("Reconciled")

	f.wantWrites("POST secrets", "PATCH apps/shop", "POST deployments", "POST deployments", "POST deployments", "POST services")
	key := string(f.secret().Data[secretKey])
	f.same("length of the key", 50, len(key))
	f.same("settings", map[string]any{
		"SECRET_KEY": key,
		"DATABASES": map[string]any{"default": map[string]any{
			"ENGINE": "django.db.backends.postgresql", "HOST": "postgres.example.com", "PORT": "5432",
			"NAME": "app", "USER": "shop", "PASSWORD": "change-me",
		}},
		"DEBUG":                      false,
		"TIME_ZONE":                  "Europe/Prague",
		"REDIRECT_TO_OBJECT_STORAGE": true,
		"ALLOWED_HOSTS":              []any{"shop.example.com"},
	}, f.settings())
	for _, obj := range f.owned() {
		if !metav1.IsControlledBy(obj, f.app()) || obj.GetLabels()["team"] != "payments" {
			t.Errorf("%T %s has owners %v and labels %v", obj, obj.GetName(), obj.GetOwnerReferences(), obj.GetLabels())
		}
	}

	f.eventually("an event", func() bool {
		var events eventsv1.EventList
		f.must(f.plane.Client.List(t.Context(), &events, client.InNamespace(f.namespace)))
		return slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Reason == "SecretCreated" && e.Regarding.Name == "shop" })
	})
	families, err := f.registry.Gather()
	f.must(err)
	var counted float64
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if strings.HasSuffix(family.GetName(), "writes_total") {
				counted += m.GetCounter().GetValue()
			}
		}
	}
	f.same("writes in the metrics", 1.0, counted)
}

func TestServerAcceptsDeployManifests(t *testing.T) {
	plane := shared.Get(t)
	plane.Create(t, "", "config/role.yaml")
	plane.Create(t, "", "config/deploy.yaml")
}

func TestReconcilesAndRestartsWriteNothing(t *testing.T) {
	f := withSample(t) // its first flag is on, and its second off
	secret, templates := f.secret(), f.templates()

	for range 5 {
		f.restart()
		f.reconcile(40)
	}

	f.wantWrites()
	f.same("Secret", secret, f.secret())
	f.same("rollouts", []string{}, f.rolledSince(templates))
	f.contains(string(f.secret().Data[settingsFile]), "\nREDIRECT_TO_OBJECT_STORAGE = True\n")
}

func TestFlagEditWritesOnceAndRollsEachDeploymentOnce(t *testing.T) {
	f := withSample(t)
	want, templates := f.settings(), f.templates()

	f.edit(`{"hideGuardedDistributions":true}`)

	f.wantWrites(append([]string{putSecret, "POST jobs"}, putDeployments...)...)
	f.same("rollouts", components, f.rolledSince(templates))
	want["HIDE_GUARDED_DISTRIBUTIONS"] = true
	f.same("settings", want, f.settings())

	f.edit(`{"redirectToObjectStorage":false}`)
	delete(want, "REDIRECT_TO_OBJECT_STORAGE")
	f.same("settings with only the second flag on", want, f.settings())
}

func TestLabelEditReachesEveryObjectAndRollsNothing(t *testing.T) {
	f := withSample(t)
	data, templates := f.secret().Data, f.templates()
	everything := slices.Concat([]string{putSecret}, putDeployments, []string{putService})

	f.edit(`{"inheritedMetadata":{"labels":{"team":null,"tier":"gold"},"annotations":{"contact":"Zoë"}}}`)
	f.wantWrites(everything...)
	f.patch(f.app(), `{"metadata":{"labels":{"example.com/cost":"42","unlisted":"x"}}}`)
	f.eventually("the last object", func() bool { return get[corev1.Service](f, "shop-api").Labels["example.com/cost"] != "" })
	f.wantWrites(everything...)

	for _, obj := range f.owned() {
		l := obj.GetLabels()
		f.same(obj.GetName(), []string{"", "gold", "42", "", "Zoë"},
			[]string{l["team"], l["tier"], l["example.com/cost"], l["unlisted"], obj.GetAnnotations()["contact"]})
	}
	f.same("data", data, f.secret().Data)
	f.same("rollouts", []string{}, f.rolledSince(templates))
}

func TestPodsInheritOnRequestAndKeepTheirSelector(t *testing.T) {
	f := withSample(t)
	before := f.templates()

	f.edit(`{"podsInheritMetadata":true,"inheritedMetadata":{"labels":{"` + componentLabel + `":"mine"}}}`)
	for c, template := range f.templates() {
		f.same("pod labels", map[string]string{appLabel: "shop", componentLabel: c, "team": "payments"}, template.Labels)
	}

	f.edit(`{"podsInheritMetadata":false}`)
	f.same("templates", before, f.templates())
}

func TestOthersAdditionsStayAndCauseNoWrite(t *testing.T) {
	f := withSample(t)
	for _, obj := range f.owned() {
		f.patch(obj, `{"metadata":{"annotations":{"example.net/signed-by":"x"}}}`)
	}
	f.patch(get[corev1.Service](f, "shop-api"), `{"spec":{"type":"NodePort"}}`)
	d := get[appsv1.Deployment](f, "shop-api")
	*d.Spec.Replicas = 7
	d.Spec.Template.Annotations["kubectl.kubernetes.io/restartedAt"] = "2024-01-01T00:00:00Z"
	d.Spec.Template.Spec.Containers = slices.Insert(d.Spec.Template.Spec.Containers, 0, corev1.Container{Name: "proxy", Image: "proxy"})
	f.must(f.plane.Client.Update(t.Context(), d))
	f.restart() // a new cache holds all of those edits
	f.wantWrites()

	f.edit(`{"image":"example.com/shop:2.0"}`)
	d.Spec.Template.Spec.Containers[1].Image = "example.com/shop:2.0"
	f.same("spec", d.Spec, get[appsv1.Deployment](f, "shop-api").Spec)
}

func TestDriftIsRepaired(t *testing.T) {
	f := withSample(t)
	data, templates := f.secret().Data, f.templates()

	f.patch(f.secret(), `{"stringData":{"settings.py":"DEBUG = True"}}`)
	f.eventually("the file", func() bool { return slices.Equal(f.secret().Data[settingsFile], data[settingsFile]) })
	// Without this label the cache loses sight of it.
	f.patch(get[appsv1.Deployment](f, "shop-api"), `{"metadata":{"labels":{"`+managedByLabel+`":null}}}`)
	f.eventually("the label", func() bool { return get[appsv1.Deployment](f, "shop-api").Labels[managedByLabel] != "" })

	f.wantWrites(putSecret, putDeployments[0])
	f.same("rollouts", []string{}, f.rolledSince(templates))
}

func TestNewDatabasePasswordRollsPodsAndKeepsTheKey(t *testing.T) {
	f := withSample(t)
	key, templates := f.secret().Data[secretKey], f.templates()
	const password = "a\"b'c\\d\nimport os"

	db := get[corev1.Secret](f, "shop-database")
	db.Data["password"] = []byte(password)
	f.must(f.plane.Client.Update(t.Context(), db))
	f.eventually("the rollouts", func() bool { return len(f.rolledSince(templates)) == len(components) })

	f.wantWrites(append([]string{putSecret}, putDeployments...)...)
	f.same("password", password, f.database()["PASSWORD"])
	f.same("key", key, f.secret().Data[secretKey])
}

func TestUnreadableDatabaseSecretChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		spoil   func(f *fixture, db *corev1.Secret)
		reason  string
		mention []string
	}{
		"deleted": {
			func(f *fixture, db *corev1.Secret) { f.must(f.plane.Client.Delete(f.Context(), db)) },
			"PreconditionsNotMet", []string{"shop-database"},
		},
		"key in another letter case": {
			func(f *fixture, db *corev1.Secret) {
				f.patch(db, `{"data":{"password":null},"stringData":{"Password":"change-me"}}`)
			},
			"PreconditionsNotMet", []string{"shop-database", `"password"`, "Password"},
		},
		"read fails": {
			func(f *fixture, _ *corev1.Secret) {
				f.setInterceptor(func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
					if strings.HasSuffix(r.URL.Path, "/shop-database") {
						return nil, errCutOff
					}
					return send()
				})
			},
			"Failed", []string{"shop-database", errCutOff.Error()},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := withSample(t)
			db, before := get[corev1.Secret](f, "shop-database"), f.owned()
			c.spoil(f, db.DeepCopy())

			f.patch(f.app(), `{"spec":{"hideGuardedDistributions":true,"inheritedMetadata":null}}`)
			f.contains(f.await(c.reason), c.mention...)
			f.takeWrites()
			f.wantWrites() // the condition is written once
			f.same("objects", before, f.owned())
			f.same("jobs", []string{}, f.migrations())

			f.setInterceptor(nil)
			f.must(client.IgnoreNotFound(f.plane.Client.Delete(t.Context(), db)))
			f.must(f.plane.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: f.objectMeta(db.Name), Data: db.Data}))
			f.await("Reconciled")
			f.same("second flag", true, f.settings()["HIDE_GUARDED_DISTRIBUTIONS"])
		})
	}
}

func TestDeletedSecretIsRefusedUntilItIsRestored(t *testing.T) {
	f := withSample(t)
	backup, templates := f.secret(), f.templates()

	f.must(f.plane.Client.Delete(t.Context(), backup))
	f.contains(f.await("CredentialLost"), backup.Name, secretKey, "kubectl annotate")
	f.takeWrites()
	f.restart()
	f.wantWrites()
	f.same("the Secret is absent", true, apierrors.IsNotFound(f.plane.Client.Get(t.Context(), client.ObjectKeyFromObject(backup), &corev1.Secret{})))

	backup.UID, backup.ResourceVersion = "", ""
	f.must(f.plane.Client.Create(t.Context(), backup))
	f.await("Reconciled")
	f.same("Secret", backup, f.secret())
	f.same("rollouts", []string{}, f.rolledSince(templates))
}

func TestSomeoneElsesServiceIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	theirs := &corev1.Service{ObjectMeta: f.objectMeta("shop-api"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443}}}}
	f.must(f.plane.Client.Create(t.Context(), theirs))

	f.plane.Create(t, f.namespace, "config/sample.yaml")

	f.contains(f.await("NotOwned"), "service", "shop-api")
	f.same("version", theirs.ResourceVersion, get[corev1.Service](f, "shop-api").ResourceVersion)
}

func TestRestoredAppTakesItsObjectsBack(t *testing.T) {
	f := withSample(t)
	data, templates, app := f.secret().Data, f.templates(), f.app()
	f.stop()
	for _, obj := range f.owned() {
		f.patch(obj, `{"metadata":{"ownerReferences":null}}`)
	}
	f.must(f.plane.Client.Delete(t.Context(), app))
	f.must(f.plane.Client.Create(t.Context(), &App{ObjectMeta: f.objectMeta(app.Name), Spec: app.Spec}))

	f.start()
	f.await("Reconciled")

	for _, obj := range f.owned() {
		if !metav1.IsControlledBy(obj, f.app()) {
			t.Errorf("%T %s has owners %v", obj, obj.GetName(), obj.GetOwnerReferences())
		}
	}
	f.same("data", data, f.secret().Data)
	f.same("rollouts", []string{}, f.rolledSince(templates))
}
