package secrettest_test

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/yaml"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

func TestOnlyStrictFailsForANote(t *testing.T) {
	settle := schedule.Step{Op: schedule.Settle}
	for name, tc := range map[string]struct {
		run   script
		steps []schedule.Step
		note  string
	}{
		"a generated password outlives its owner": {func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "auth"}, StringData: map[string]string{"password": rand.Text()}}
			return client.IgnoreAlreadyExists(env.Client.Create(ctx, secret))
		}, nil, "no-orphans:Secret/auth"},
		"it owns all the data of its Secret": {func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			_, err := keep(ctx, env, app, "settings", func(secret *corev1.Secret) { secret.Data = map[string][]byte{"host": []byte(app.Spec.Host)} })
			return err
		}, []schedule.Step{settle, {Op: schedule.AddKeys}}, "hands-off:Secret/settings:others-data"},
		"labels pile up on other kinds": {func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			err := keepPassword(ctx, env, app)
			for _, obj := range []client.Object{&corev1.ServiceAccount{}, &corev1.ConfigMap{}} {
				obj.SetNamespace(app.Namespace)
				obj.SetName(app.Name)
				_, writeErr := controllerutil.CreateOrUpdate(ctx, env.Client, obj, func() error {
					if len(app.Spec.Labels) > 0 {
						obj.SetLabels(app.Spec.Labels)
					}
					return own(app, obj)
				})
				err = errors.Join(err, writeErr)
			}
			return err
		}, []schedule.Step{settle, {Op: schedule.Edit, Object: appWith(gallery.AppSpec{})}}, "history-free:{ConfigMap/<owner>,ServiceAccount/<owner>}:labels"},
	} {
		t.Run(name, func(t *testing.T) {
			s := operatorOf(tc.run)
			if found := findIn(t, s, tc.steps...); len(found) > 0 {
				t.Errorf("by default: found %s", found)
			}
			s.Strict = true
			if got := idsOf(findIn(t, s, tc.steps...)); !slices.Equal(got, []string{tc.note}) {
				t.Errorf("with Strict: found %q, want %q", got, tc.note)
			}
		})
	}
}

func TestTwoMapsInOnePodTemplateAreTwoFindings(t *testing.T) {
	long(t)
	inMapOrder := func(keys ...string) (order []string) {
		for key := range map[string]bool{keys[0]: true, keys[1]: true, keys[2]: true} {
			order = append(order, key)
		}
		return order
	}
	const args, hash = "deterministic:Deployment/<owner>:spec.template.spec.containers.args", "deterministic:Deployment/<owner>:spec.template.metadata.annotations.hash"
	for name, tc := range map[string]struct {
		build func() (args, hashed []string)
		want  []string
	}{
		"each has its own map": {func() (_, _ []string) { return inMapOrder("-a", "-b", "-c"), inMapOrder("x", "y", "z") }, []string{hash, args}},
		"the hash is of the arguments": {func() (_, _ []string) {
			order := inMapOrder("-a", "-b", "-c")
			return order, order
		}, []string{args}},
		"only the hash has one": {func() (_, _ []string) { return nil, inMapOrder("x", "y", "z") }, []string{hash}},
	} {
		t.Run(name, func(t *testing.T) {
			s := subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
				_, err := deploy(ctx, env, app, func(d *appsv1.Deployment) {
					args, hashed := tc.build()
					d.Spec.Template.Spec.Containers[0].Args = args
					d.Spec.Template.Annotations = map[string]string{"hash": fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, hashed)))}
				})
				return errors.Join(err, keepPassword(ctx, env, app))
			})
			s.Owner = drawSmallApp
			s.Schedules = 8
			if d := cmp.Diff(tc.want, idsOf(findAll(t, s, 1))); d != "" {
				t.Errorf("findings (-want +got):\n%s", d)
			}
		})
	}
}

var replayToken = regexp.MustCompile(`-secrettest\.replay='([^']+)'`)

// wantReplay fails the test unless the token in a report shows that finding again, and none for the twin.
func wantReplay(t *testing.T, bug, twin subject, f secrettest.Finding) {
	t.Helper()
	token := replayToken.FindStringSubmatch(f.String())
	if token == nil {
		t.Fatalf("the report has no token:\n%s", f)
	}
	if found, err := secrettest.ReplayToken(t, bug, token[1]); err != nil || ofRule(found, f.Rule).Rule == "" {
		t.Errorf("the replay of %s found %q, %v", f.ID, idsOf(found), err)
	}
	if found, err := secrettest.ReplayToken(t, twin, token[1]); err != nil || len(found) > 0 {
		t.Errorf("after the fix, the replay of %s found %s, %v", f.ID, found, err)
	}
}

func TestABadReplayTokenIsAnError(t *testing.T) {
	e := exhibitNamed(t, "password in an event")
	token := replayToken.FindStringSubmatch(expect(t, e.subject(false), e.rule).String())[1]
	for _, bad := range []string{token[:len(token)-9], "no-leak", strings.Replace(token, "no-leak", "no-leaks", 1)} {
		if found, err := secrettest.ReplayToken(t, e.subject(false), bad); err == nil || !strings.Contains(err.Error(), "token") {
			t.Errorf("%s: found %q, %v; want an error about the token", bad, idsOf(found), err)
		}
	}
}

// The file has the IDs that the release 2ada47d reports for each bug of its gallery. Never rewrite it.
func TestTheIgnoreListsOfTheLastReleaseStillPass(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/released-ids.yaml")
	must(t, err)
	var lists map[string][]string
	must(t, yaml.UnmarshalStrict(text, &lists))
	for name, ignore := range lists {
		t.Run(name, func(t *testing.T) {
			longIfOperator(t, name)
			t.Parallel()
			mode, bug, _ := strings.Cut(name, "/")
			s := exhibitNamed(t, bug).subject(false)
			if mode == "operator" {
				s = exhibitNamed(t, bug).operator(false)
			}
			s.Ignore = ignore
			found, err := secrettest.Replay(t, s, "", func(first schedule.Schedule) schedule.Schedule { return bugs.read(t)[name][0].load(t, first) })
			if *gallerySeeds > 0 {
				found, _, err = secrettest.Search(t, s, 1, "")
			}
			if err != nil && !strings.Contains(err.Error(), "vacuous") { // Some bugs keep it from storing anything.
				t.Error(err)
			}
			if len(found) > 0 {
				t.Errorf("ignoring %q: found %q", ignore, idsOf(found))
			}
		})
	}
}
