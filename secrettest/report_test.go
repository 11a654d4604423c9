package secrettest_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

var update = flag.Bool("update", false, "rewrite the golden files")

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
			got := expect(t, s, e.rule).String()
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

func TestReportsHoldNoValue(t *testing.T) {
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
