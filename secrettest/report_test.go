package secrettest_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

var update = flag.Bool("update", false, "rewrite the golden files and the saved schedules")

func drawSmallApp(t *rapid.T) client.Object {
	return &gallery.App{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec:       gallery.AppSpec{Host: "db.example.com", Debug: rapid.Bool().Draw(t, "debug")},
	}
}

func TestReportsReadAsBugReports(t *testing.T) {
	for file, name := range map[string]string{
		"no-orphans":   "failed clean-up",
		"history-free": "flag never removed",
		"stable":       "cache miss taken for absence",
		"no-leak":      "password in an event",
		"notices":      "owner-only watch",
	} {
		t.Run(name, func(t *testing.T) {
			e := exhibitNamed(t, name)
			s := e.subject(false)
			s.Owner = drawSmallApp
			got := regexp.MustCompile(`/[-\w]+'\n`).ReplaceAllString(expect(t, s, e.rule).String(), "/TOKEN'\n") // Its bytes depend on Go's version.
			path := filepath.Join("testdata", file+".golden")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if d := cmp.Diff(string(want), got); d != "" {
				t.Errorf("report (-want +got):\n%s", d)
			}
		})
	}
}

func TestReportsShowOnlyWhatMatters(t *testing.T) {
	long(t)
	for name, tc := range map[string]struct {
		run          script
		rule         secrettest.Rule
		want, spared []string
	}{
		"of a file, the changed lines, and not their echo in the pods": {
			func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
				secret, err := keep(ctx, env, app, "settings", func(secret *corev1.Secret) {
					once(secret, "app.ini", func() string { return fmt.Sprintf("PORT = 5432\nDEBUG = %t\nUSER = app\n", app.Spec.Debug) })
				})
				if err == nil {
					_, err = deploy(ctx, env, app, func(d *appsv1.Deployment) {
						d.Spec.Template.Annotations = map[string]string{"checksum": fmt.Sprintf("%x", sha256.Sum256(secret.Data["app.ini"]))}
					})
				}
				return err
			}, secrettest.HistoryFree, []string{"data.app.ini", "-   DEBUG =‹value 1›", "+   DEBUG =‹value 2›"}, []string{"PORT", "USER", "checksum"},
		},
		"a dry run": {
			func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
				secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "auth"}}
				return client.IgnoreAlreadyExists(errors.Join(env.Client.Create(ctx, secret.DeepCopy(), client.DryRunAll), env.Client.Create(ctx, secret)))
			}, secrettest.NoOrphans, []string{"makes a dry-run create of Secret shop/auth; creates Secret shop/auth"}, nil,
		},
		"a panic, from where it began": {
			func(_ context.Context, _ secrettest.Env, app *gallery.App) error {
				defer func() { panic(recover()) }() // as client-go's retries do
				crash(app)
				return nil
			}, secrettest.Converges, []string{"nil map", "Stack:\n  secrettest_test.crash\n", "converges:panic/secrettest_test.crash"}, []string{"Usual cause", "/internal/harness/"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			report := expect(t, operatorOf(tc.run), tc.rule).String()
			has := func(text string) bool { return strings.Contains(report, text) }
			if len(slices.DeleteFunc(slices.Clone(tc.want), has)) > 0 || slices.ContainsFunc(tc.spared, has) {
				t.Errorf("want %q and none of %q, got:\n%s", tc.want, tc.spared, report)
			}
		})
	}
}

func crash(app *gallery.App) { app.Annotations["seen"] = "true" }

func TestReportsHoldNoValue(t *testing.T) {
	long(t)
	const marker = "Marker4711"
	for _, e := range exhibits {
		if e.needs&sources == 0 {
			continue
		}
		t.Run(e.name, func(t *testing.T) {
			s := e.subject(false)
			s.Sources = func(t *rapid.T, owner client.Object) []*corev1.Secret {
				drawn := drawSource(t, owner)
				drawn[0].StringData["password"] += marker
				return drawn
			}
			if got := expect(t, s, e.rule); strings.Contains(got.String(), marker) {
				t.Errorf("the report holds %q:\n%s", marker, got)
			}
		})
	}
}

func TestSeedReplaysTheReport(t *testing.T) {
	long(t)
	for _, mode := range modes {
		s := mode.subject(exhibitNamed(t, "rollout only after a write"), false)
		first, second := findUntil(t, s, 7, secrettest.CrashSafe), findUntil(t, s, 7, secrettest.CrashSafe)
		if d := cmp.Diff(fmt.Sprint(first), fmt.Sprint(second)); d != "" || len(first) == 0 {
			t.Errorf("%s: %d findings (-first +second):\n%s", mode.name, len(first), d)
		}
	}
}

func TestReplayCommandQuotesTheTestName(t *testing.T) {
	const want = `go test -run '^TestDB$/^user'\''s_\(own\)$' -rapid.seed=9`
	if got := secrettest.ReplayCommand("TestDB/user's_(own)", 9); !strings.HasPrefix(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
}
