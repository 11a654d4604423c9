package secrettest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

var (
	gallerySeeds = flag.Uint64("gallery.seeds", 0, "search every bug, twin and habit on the seeds from 1 to this")
	galleryTable = flag.String("gallery.table", "", "write the gallery's results to this file, as Markdown")
)

type (
	controller = gallery.Controller
	body       = func(*controller, context.Context, *gallery.App) error
)

// needs says which optional fields of Subject an exhibit sets.
type needs int

const (
	stable needs = 1 << iota
	sources
	store
	watches
	sweeper
	longName
	declared // only Subject.Stable can tell that the change is a bug
	copies
	noPods
	note      // only Subject.Strict makes a finding of it
	logins    // an invariant: the server accepts the password of each pod
	reference // the spec names the source
	upgrade
	noWatch  // its role lacks list and watch on Secrets
	noDelete // its role lacks delete on Secrets
)

type exhibit struct {
	name  string
	rule  secrettest.Rule
	body  body
	needs needs
}

// The first five must shrink to mostSteps.
const mainExhibits, mostSteps = 5, 6

var exhibits = []exhibit{
	{"policy bypassed for its own values", secrettest.Stable, (*controller).PolicyBypassed, stable | declared | sources | store},
	{"owner-only watch", secrettest.Notices, (*controller).CopiesSource, sources | watches},
	{"failed clean-up", secrettest.NoOrphans, (*controller).FailedCleanUp, stable},
	{"metadata misses the certificate Secret", secrettest.HistoryFree, (*controller).MetadataMissesCertificates, stable},
	{"early return in a map range", secrettest.Deterministic, (*controller).EarlyReturn, stable},

	{"new salt in each reconcile", secrettest.Converges, (*controller).SaltsEachTime, stable},
	{"update of an immutable Secret", secrettest.Converges, (*controller).UpdatesImmutable, 0},
	{"write to a nil label map", secrettest.Converges, (*controller).NilLabels, stable},
	{"owner name in a label", secrettest.Converges, (*controller).NameInLabel, stable | longName},
	{"time in an annotation", secrettest.Quiet, (*controller).StampsTheTime, 0},
	{"rollout at each start", secrettest.Quiet, (*controller).RollsAtEachStart, 0},
	{"connection string in map order", secrettest.Deterministic, (*controller).MapOrder, stable},
	{"new password on edit", secrettest.Stable, (*controller).RegeneratesOnEdit, stable | declared},
	{"failed read taken for absence", secrettest.Stable, (*controller).ErrorAsAbsence, stable},
	{"cache miss taken for absence", secrettest.Stable, (*controller).TrustsCacheMiss, stable},
	{"empty status taken for absence", secrettest.Stable, (*controller).TrustsStatus, stable},
	{"labels never removed", secrettest.HistoryFree, (*controller).LabelsPileUp, stable},
	{"flag never removed", secrettest.HistoryFree, (*controller).FlagNeverRemoved, 0},
	{"losing candidate passed on", secrettest.CrashSafe, (*controller).UsesLosingCandidate, stable | store},
	{"status set only on create", secrettest.CrashSafe, (*controller).StatusOnlyOnCreate, stable},
	{"rollout only after a write", secrettest.CrashSafe, (*controller).RollsOnlyAfterWrite, 0},
	{"clean-up from the cache", secrettest.NoOrphans, (*controller).CleansUpFromCache, stable},
	{"sweeper spares old Secrets", secrettest.NoOrphans, (*controller).Shadow, stable | sweeper},
	{"owner reference only on create", secrettest.NoOrphans, (*controller).OwnsOnlyOnCreate, stable | note},
	{"URL in the status", secrettest.NoLeak, (*controller).URLInStatus, stable},
	{"parser error quotes its input", secrettest.NoLeak, (*controller).ParserErrorQuotes, sources},
	{"Secret logged on failure", secrettest.NoLeak, (*controller).LogsSecretOnFailure, stable},
	{"password in an event", secrettest.NoLeak, (*controller).EventTellsPassword, stable},
	{"label map replaced", secrettest.HandsOff, (*controller).ReplacesLabels, stable},
	{"Secret of another owner taken", secrettest.HandsOff, (*controller).TakesOthersSecret, 0},
	{"source read twice", secrettest.ReadOnce, (*controller).ReadsTwice, sources},

	{"source copied only once", secrettest.HistoryFree, (*controller).CopiesOnlyOnce, sources},
	{"status says synced", secrettest.Repairs, (*controller).TrustsSynced, 0},
	{"owner reference on the source", secrettest.HandsOff, (*controller).OwnsSource, sources},
	{"resource version in the pod template", secrettest.Quiet, (*controller).StampsResourceVersion, 0},
	{"restart time only after a write", secrettest.CrashSafe, (*controller).RestartsOnlyAfterWrite, 0},
	{"finalizer needs the source", secrettest.Converges, (*controller).FinalizerNeedsSource, sources},
	{"password invented for a late source", secrettest.NoFallback, (*controller).InventsMissingPassword, sources},
	{"owner references replaced", secrettest.HandsOff, (*controller).ReplacesOwners, stable},
	{"copy that is no longer listed", secrettest.HistoryFree, (*controller).KeepsUnlistedCopies, sources | copies},
	{"one name for every Secret", secrettest.HandsOff, (*controller).SharesOneName, stable},
	{"leaf of the old CA", secrettest.Consistent, (*controller).KeepsLeafOfOldCA, 0},
	{"dropped error", secrettest.CrashSafe, (*controller).DropsWriteError, 0},
	{"section left out after a failed read", secrettest.NoFallback, (*controller).SkipsUnreadSection, sources},
	{"orphan of an owner that is not ready", secrettest.NoOrphans, (*controller).OwnsOnlyOnCreateWhileNotReady, stable | note},
	{"polling in place of a watch", secrettest.Notices, (*controller).PollsWhilePodsStart, sources | watches | noPods},
	{"apply with force", secrettest.HandsOff, (*controller).AppliesWithForce, 0},
	{"index into an empty value", secrettest.Converges, (*controller).IndexesEmptyValue, sources},
	{"revoked before the rollout", "pods-can-log-in", (*controller).RevokesBeforeRollout, store | logins},
	{"certificate for the old host", secrettest.HistoryFree, (*controller).KeepsOldNames, 0},
	{"hash of the old password", secrettest.Consistent, (*controller).KeepsOldHash, sources},
	{"CA dropped before the rollout", secrettest.Consistent, (*controller).DropsCAEarly, 0},
	{"server never gets the stored password", secrettest.CrashSafe, (*controller).TellsServerOnlyOnce, store},

	{"labels never reach the CA", secrettest.Alike, (*controller).LabelsMissTheCA, 0},
	{"certificate that is never renewed", secrettest.Renews, (*controller).NeverRenews, 0},
	{"leaf of a deleted CA", secrettest.Consistent, (*controller).IssuesOnlyIfAbsent, 0},
	{"CA copied only once", secrettest.Consistent, (*controller).FillsBundleOnce, 0},
	{"password joined into a URI", secrettest.Readable, (*controller).JoinsURI, sources},
	{"reference to another key", secrettest.Resolves, (*controller).RefersToAnotherKey, 0},
	{"digest of the Secret's name", secrettest.ReachesPods, (*controller).HashesTheName, sources},
	{"owner name in a Service's name", secrettest.Converges, (*controller).NamesServiceAfterOwner, 0},
	{"GitOps labels copied", secrettest.HandsOff, (*controller).CopiesAllLabels, 0},
	{"restored Secret refused", secrettest.Restores, (*controller).RefusesRestored, 0},
	{"role without list and watch", secrettest.Permitted, (*controller).Shadow, noWatch},
	{"role without delete", secrettest.Permitted, (*controller).Shadow, noDelete},
	{"reference into any namespace", secrettest.Isolated, (*controller).FollowsAnyNamespace, sources | reference},
	{"new key only on create", secrettest.Upgrades, (*controller).AddsKeyOnCreate, upgrade},
	{"new recipe for the digest", secrettest.Upgrades, (*controller).ChangesDigest, upgrade},
	{"digest of a password in the status", secrettest.NoLeak, (*controller).DigestInStatus, sources},
	{"password in an event with no kind", secrettest.NoLeak, (*controller).PostsBareEvent, 0},
	{"password through klog", secrettest.NoLeak, (*controller).LogsThroughKlog, 0},
	{"clean-up hits the successor", secrettest.Stable, (*controller).CleansUpByName, 0},
	{"key of the reference ignored", secrettest.Resolves, (*controller).IgnoresTheKey, sources | reference},
	{"user's password replaced", secrettest.Restores, (*controller).TrustsItsMark, 0},
}

// showsByChance reports whether the bug lies in the order of a map, which one schedule may miss.
func (e exhibit) showsByChance() bool { return e.rule == secrettest.Deterministic }

func exhibitNamed(t *testing.T, name string) exhibit {
	t.Helper()
	i := slices.IndexFunc(exhibits, func(e exhibit) bool { return e.name == name })
	if i < 0 {
		t.Fatalf("the gallery has no %q", name)
	}
	return exhibits[i]
}

func drawApp(t *rapid.T) client.Object {
	return &gallery.App{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: secrettest.Names(100).Draw(t, "name")},
		Spec: gallery.AppSpec{
			Labels: secrettest.Labels().Draw(t, "labels"),
			Host:   rapid.SampledFrom([]string{"db.example.com", "replica.example.com", "standby.example.com"}).Draw(t, "host"),
			Debug:  rapid.Bool().Draw(t, "debug"),
			Cache:  rapid.Bool().Draw(t, "cache"),
		},
	}
}

func drawSource(t *rapid.T, _ client.Object) []*corev1.Secret {
	return []*corev1.Secret{{
		ObjectMeta: metav1.ObjectMeta{Name: gallery.SourceName},
		StringData: map[string]string{"username": "shop-admin", "password": secrettest.Passwords().Draw(t, "password")},
	}}
}

// memoryStore is an outside store whose calls the schedule can fail.
type memoryStore struct {
	env   secrettest.Env
	paths map[string]map[string]string
}

func (s memoryStore) Get(path string) (values map[string]string, err error) {
	err = s.env.ReadOutside(func() error { values = maps.Clone(s.paths[path]); return nil })
	return values, err
}

func (s memoryStore) Put(path string, values map[string]string) error {
	return s.env.WriteOutside(func() error { s.paths[path] = values; return nil })
}

func (e exhibit) subject(fixed bool) secrettest.Subject {
	paths := map[string]map[string]string{}
	build := func(env secrettest.Env) *controller {
		return &controller{Client: env.Client, Live: env.Live, Recorder: env.Recorder, Config: env.Config, Store: memoryStore{env, paths}, Fixed: fixed, Body: e.body}
	}
	s := secrettest.Subject{
		Scheme: gallery.Scheme,
		New:    func(env secrettest.Env) reconcile.Reconciler { return build(env) },
		Owner:  drawApp,
		// The default, whatever -short and -rapid.checks say.
		Schedules: 100,
		Strict:    e.needs&note != 0,
	}
	if e.needs&stable != 0 {
		s.Stable = []string{"password"}
	}
	if e.needs&sources != 0 {
		s.Sources = drawSource
	}
	if e.needs&store != 0 {
		s.Reset = func() { clear(paths) }
		s.Probe = func() map[string][]byte {
			all := map[string][]byte{}
			for path, values := range paths {
				for key, value := range values {
					all[path+"/"+key] = []byte(value)
				}
			}
			return all
		}
	}
	if e.needs&copies != 0 {
		s.Owner = func(t *rapid.T) client.Object {
			app := drawApp(t).(*gallery.App)
			app.Spec.Copies = rapid.SampledFrom([][]string{{"reports"}, {"backup"}, {"reports", "backup"}}).Draw(t, "copies")
			return app
		}
	}
	if e.needs&reference != 0 {
		s.Owner = func(t *rapid.T) client.Object {
			app := drawApp(t).(*gallery.App)
			app.Spec.PasswordSecret = gallery.SecretRef{Name: gallery.SourceName, Key: "password"}
			return app
		}
	}
	if e.needs&upgrade != 0 {
		s.Previous = func(mgr manager.Manager) error {
			c := build(secrettest.EnvOf(mgr))
			c.Previous = true
			return c.SetupWithManager(mgr)
		}
	}
	if e.needs&(noWatch|noDelete) != 0 {
		s.Manifests = []string{"testdata/roles/base.yaml"}
		for need, file := range []string{"testdata/roles/watch.yaml", "testdata/roles/delete.yaml"} {
			if fixed || e.needs&(noWatch<<need) == 0 {
				s.Manifests = append(s.Manifests, file)
			}
		}
	}
	if e.needs&noPods != 0 {
		s.Never = []secrettest.Action{secrettest.RollOut}
	}
	if e.needs&logins != 0 {
		s.Public = []string{"logins"} // They are digests.
		s.Invariants = []secrettest.Invariant{{Name: string(e.rule), Check: func(ctx context.Context, reader client.Reader) error {
			return podsCanLogIn(ctx, reader, paths)
		}}}
	}
	if e.needs&watches != 0 {
		s.Setup = func(mgr manager.Manager) error {
			return build(secrettest.Env{Client: mgr.GetClient(), Live: mgr.GetAPIReader()}).OwnerOnlyWatch(mgr)
		}
	}
	if e.needs&sweeper != 0 {
		s.Background = func(env secrettest.Env) func(context.Context) error { return build(env).Sweep }
	}
	return s
}

func podsCanLogIn(ctx context.Context, reader client.Reader, server map[string]map[string]string) error {
	var pods corev1.PodList
	err := reader.List(ctx, &pods)
	for _, pod := range pods.Items {
		if !strings.Contains(server[metav1.GetControllerOf(&pod).Name]["logins"], pod.Annotations["gallery.example.com/settings"]) {
			return errors.New("the server refuses the password of a pod")
		}
	}
	return err
}

// operator is the exhibit as a kubebuilder author would test it: under a manager,
// from manifests, and with no word on what is stable in the cluster.
func (e exhibit) operator(fixed bool) secrettest.Subject {
	direct := e.subject(fixed)
	s := secrettest.Subject{
		Scheme: gallery.Scheme, Manifests: append([]string{"testdata/app-crd.yaml", "testdata/app.yaml"}, direct.Manifests...), Previous: direct.Previous,
		Probe: direct.Probe, Reset: direct.Reset, Background: direct.Background, Schedules: direct.Schedules,
		Never: direct.Never, Invariants: direct.Invariants, Public: direct.Public, Strict: direct.Strict,
		Setup: func(mgr manager.Manager) error {
			env := secrettest.EnvOf(mgr)
			env.Recorder = mgr.GetEventRecorder("gallery")
			c := direct.New(env).(*controller)
			if e.needs&watches != 0 {
				return c.OwnerOnlyWatch(mgr)
			}
			return c.SetupWithManager(mgr)
		},
	}
	if e.needs&declared != 0 {
		s.Stable = direct.Stable
	}
	if e.needs&sources != 0 {
		s.Manifests = append(s.Manifests, "testdata/source.yaml")
	}
	if e.needs&copies != 0 {
		s.Manifests[1] = "testdata/app-copies.yaml"
	}
	if e.needs&reference != 0 {
		s.Manifests[1] = "testdata/app-reference.yaml"
	}
	if e.needs&longName != 0 {
		s.Manifests[1] = "testdata/app-long-name.yaml"
	}
	return s
}

var modes = []struct {
	name    string
	subject func(exhibit, bool) secrettest.Subject
}{{"reconciler", exhibit.subject}, {"operator", exhibit.operator}}

// findAll returns every finding.
func findAll(t *testing.T, s secrettest.Subject, seed uint64) []secrettest.Finding {
	t.Helper()
	return findUntil(t, s, seed, "")
}

func findUntil(t *testing.T, s secrettest.Subject, seed uint64, rule secrettest.Rule) []secrettest.Finding {
	t.Helper()
	found, _, err := secrettest.Search(t, s, seed, rule)
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	return found
}

// ofRule returns the first finding of a rule, or the zero value.
func ofRule(found []secrettest.Finding, rule secrettest.Rule) secrettest.Finding {
	if i := slices.IndexFunc(found, func(f secrettest.Finding) bool { return f.Rule == rule }); i >= 0 {
		return found[i]
	}
	return secrettest.Finding{}
}

// expect returns the first finding of a rule. With no rule, there must be no finding.
func expect(t *testing.T, s secrettest.Subject, rule secrettest.Rule) secrettest.Finding {
	t.Helper()
	found := findUntil(t, s, 1, rule)
	f := ofRule(found, rule)
	if f.Rule != rule || rule == "" && len(found) > 0 {
		t.Errorf("want a finding of %q, got %d:\n%s", rule, len(found), found)
	}
	return f
}

var stepLine = regexp.MustCompile(`(?m)^  \d+\. `)

func stepsOf(f secrettest.Finding) int { return len(stepLine.FindAllString(f.String(), -1)) }

// seedCount returns on how many seeds to search. Without -gallery.seeds, most subjects
// only replay their saved schedules.
func seedCount(alwaysSearched bool) uint64 {
	if *gallerySeeds == 0 && alwaysSearched && !testing.Short() {
		return 1
	}
	return *gallerySeeds
}

func TestGalleryBugsAreFoundAndTwinsPass(t *testing.T) {
	t.Parallel()
	cells := make([][2]string, len(exhibits))
	if *galleryTable != "" {
		t.Cleanup(func() { writeTable(t, cells) })
	}
	for i, e := range exhibits {
		seeds := seedCount(i < mainExhibits || e.showsByChance())
		for m, mode := range modes {
			// Between them, the first two twins use sources, watches and an outside store.
			twinSeeds := seedCount(i == 0 || i == 1 && mode.name == "reconciler")
			if seeds == 0 {
				continue
			}
			name := mode.name + "/" + e.name
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				var found, passed uint64
				var steps int
				var misses []string
				for seed := uint64(1); seed <= seeds; seed++ {
					all := findUntil(t, mode.subject(e, false), seed, e.rule)
					if bug := ofRule(all, e.rule); bug.Rule == "" {
						misses = append(misses, fmt.Sprintf("seed %d: found %s", seed, all))
					} else {
						found++
						if seed == 1 {
							wantReplay(t, mode.subject(e, false), mode.subject(e, true), bug)
						}
						if steps = max(steps, stepsOf(bug)); i < mainExhibits && stepsOf(bug) > mostSteps {
							t.Errorf("seed %d: shrunk to %d steps, want at most %d:\n%s", seed, stepsOf(bug), mostSteps, bug)
						}
					}
					if seed <= twinSeeds && passesSearch(t, name, mode.subject(e, true), seed) {
						passed++
					}
				}
				if found < seeds-seeds/20 {
					t.Errorf("found %q on %d of %d seeds:\n%s", e.rule, found, seeds, strings.Join(misses, "\n"))
				}
				cells[i][m] = fmt.Sprintf("%d | %d | %d", found, steps, passed)
				t.Logf("of %d seeds, the bug was found on %d, and its twin passed on %d", seeds, found, passed)
			})
		}
	}
}

func writeTable(t *testing.T, cells [][2]string) {
	table := "| Bug | Rule | Reconciler: found | steps | twin passed | Operator: found | steps | twin passed |\n|---|---|--:|--:|--:|--:|--:|--:|\n"
	for i, e := range exhibits {
		table += fmt.Sprintf("| %s | %s | %s | %s |\n", e.name, e.rule, cells[i][0], cells[i][1])
	}
	if err := os.WriteFile(*galleryTable, []byte(table), 0o600); err != nil {
		t.Error(err)
	}
}
