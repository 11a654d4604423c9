//go:build api

package release

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

// earlierReleases are the releases before the one in released-commit, oldest first.
var earlierReleases = []string{firstRelease}

// firstRelease has no staged rotation.
const firstRelease = "6cf74a3475a01b479fb88007644c026ecbd7204d"

// An upgrade is the operator in testdata/operator, before and after.
type upgrade struct {
	released, today string // the programs
}

// stages are those of a rotation, in order.
var stages = []string{"no rotation", "Proposed", "Published"}

func TestUpgradeChangesNoValueAndNoPodTemplate(t *testing.T) {
	logf.SetLogger(logr.Discard())
	shared := &controlplane.Shared{Options: controlplane.Options{CRDs: []string{"testdata/database-crd.yaml"}}}
	t.Cleanup(shared.Stop)
	plane := shared.Get(t)

	latest := latestRelease(t)
	commits := append(slices.Clone(earlierReleases), latest)
	today := buildOperator(t, root, featuresOf(commits))
	role := documentedRole(t, run(t, root, nil, "git", "grep", "-h", "", latest, "--", "docs/*rbac.md")) // in any folder
	releasedRole := newAccount(t, plane, role)
	patchOwner := newAccount(t, plane, append(role, rbacv1.PolicyRule{
		APIGroups: []string{"example.com"}, Resources: []string{"databases"}, Verbs: []string{"patch"},
	}))

	for i, commit := range commits {
		features := featuresOf(commits[:i+1])
		u := upgrade{buildOperator(t, checkOut(t, commit), features), today}
		test := func(name string, check func(*install), as account) {
			t.Run("from "+commit[:7]+"/"+name, func(t *testing.T) {
				t.Parallel()
				check(newInstall(t, plane, as, features))
			})
		}
		test("unstaged values", u.checkUnstaged, releasedRole)
		if commit == firstRelease {
			continue
		}
		for _, stage := range stages {
			test(stage, func(in *install) { u.checkRotation(in, stage) }, releasedRole)
		}
		if commit == latest {
			test("Proposed, with patch on the owner", func(in *install) { u.checkRotation(in, "Proposed") }, patchOwner)
		}
	}
}

// checkUnstaged upgrades once there are previous values and old versions.
func (u upgrade) checkUnstaged(in *install) {
	for _, token := range []string{"1", "2", "3"} {
		in.edit("token", token)
		in.reconcile(u.released)
		in.reconcile(u.released) // The first manager may now delete a version that the second is done with.
	}
	u.takeOver(in)

	before := in.secrets()
	in.edit("token", "4")
	in.reconcile(u.today)
	after := in.secrets()
	for _, name := range []string{"app", "away", "shared", "theirs"} {
		if was, is := before[name].Data, after[name].Data; is["password"] == was["password"] || is["key"] != was["key"] {
			in.Errorf("secret %s: a new token has to replace the password, and keep the key", name)
		}
	}
	in.same("the previous password", before["app"].Data["password"], after["app"].Data["previous"])
}

// rotated lists the keys of each Secret that a request rotates.
var rotated = map[string][]string{
	"token": {"password"}, "inputs": {"password"}, "source": {"password"}, "max-age": {"password"}, "guest": {"password"},
	"supplied": {"password"}, "withdrawn": {"password"}, "offered": {"password"}, "group": {"username", "password"},
	"generated-ca": {"ca.crt", "ca.key"}, "supplied-ca": {"ca.crt", "ca.key"}, "supplied-chain": {"ca.crt", "ca.key"},
}

// checkRotation goes through one rotation of every staged value, and upgrades in the given stage.
func (u upgrade) checkRotation(in *install, upgradeIn string) {
	program := u.released
	reached := func(stage string) {
		if stage == upgradeIn {
			u.takeOver(in)
			program = u.today
		}
	}
	endStage := func() {
		in.rollOut("clients")
		in.reconcile(program, "-advance")
		in.reconcile(program) // passes the new values on to leaves, bundles and pod templates
	}

	in.reconcile(program)
	first := in.secrets()
	in.day = 20 // If the upgrade lost the age of a value, it would not be due on day 31.
	reached("no rotation")

	in.day = 31
	in.edit("request", "2")
	in.reconcile(program)
	proposed := in.secrets()
	// expect checks each rotated key and its stage keys.
	expect := func(stage string, want func(old, next string) [3]string) {
		now := in.secrets()
		for name, keys := range rotated {
			for _, key := range keys {
				old, next, data := first[name].Data[key], proposed[name].Data[key+".next"], now[name].Data
				if old == "" || next == "" || next == old {
					in.Fatalf("secret %s: no new %s was proposed", name, key)
				}
				in.same(stage+": the previous, current and next "+name+"/"+key,
					want(old, next), [3]string{data[key+".previous"], data[key], data[key+".next"]})
			}
		}
	}
	expect("Proposed", func(old, next string) [3]string { return [3]string{"", old, next} })
	reached("Proposed")

	endStage()
	expect("Published", func(old, next string) [3]string { return [3]string{old, next, ""} })
	reached("Published")

	endStage()
	expect("finished", func(_, next string) [3]string { return [3]string{"", next, ""} })
	last := in.secrets()
	in.same("the Secret whose rotation was abandoned", first["abandoned"].Data, last["abandoned"].Data)
	for _, ca := range []string{"generated-ca", "supplied-ca", "supplied-chain"} {
		bundle := last[ca+"-trust"].Data["bundle.crt"]
		if err := verify(last[ca+"-tls"].Data["tls.crt"], bundle, in.now()); err != nil {
			in.Errorf("%s: the bundle does not verify the leaf: %v", ca, err)
		}
		if verify(first[ca+"-tls"].Data["tls.crt"], bundle, in.now()) == nil {
			in.Errorf("%s: the bundle still trusts the old CA", ca)
		}
	}
	in.expectIdle(u.today)
}

// takeOver runs today's code for the first time.
func (u upgrade) takeOver(in *install) {
	in.expectIdle(u.released)
	secrets, workloads := in.secrets(), in.workloads()
	writes := in.reconcile(u.today)
	in.same("the workloads after the upgrade", workloads, in.workloads())
	after := in.secrets()
	in.same("the Secrets after the upgrade", withoutCorrections(in, secrets), withoutCorrections(in, after))
	for _, write := range writes {
		if name := filepath.Base(write.path); write.isTo("secrets") && cmp.Equal(secrets[name], after[name]) {
			in.Errorf("a needless write: %v", write)
		}
	}
	in.same("whether the owner is annotated", in.account.mayPatchOwner, in.ownerIsMarked())
	in.same("whether the annotation was refused", !in.account.mayPatchOwner, slices.ContainsFunc(writes, write.isRefusedOnOwner))
	in.expectIdle(u.today)
}

// withoutCorrections leaves out the bookkeeping that an upgrade may correct: the origins, a
// bundle's mark as generated, the name of a rotation in progress, and the note on the two Secrets
// that use ReplacingChecksum.
func withoutCorrections(in *install, secrets map[string]secret) map[string]secret {
	secrets = maps.Clone(secrets)
	for name, s := range secrets {
		s.Annotations = maps.Clone(s.Annotations)
		delete(s.Annotations, "secretkit/origins")
		for key := range s.Data {
			if strings.HasSuffix(key, ".next") || strings.HasSuffix(key, ".previous") {
				delete(s.Annotations, "secretkit/rotations")
			}
		}
		if name == "member" || name == "token" {
			maps.DeleteFunc(s.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "secretkit/checksum.") })
		}
		if _, ok := s.Data["bundle.crt"]; ok {
			var record map[string]any
			must(in.T, json.Unmarshal([]byte(s.Annotations["secretkit/record"]), &record))
			bundle := record
			for _, field := range []string{"managers", "", "keys", "bundle.crt"} {
				bundle, _ = bundle[field].(map[string]any)
			}
			delete(bundle, "generated")
			text, err := json.Marshal(record)
			must(in.T, err)
			s.Annotations["secretkit/record"] = string(text)
		}
		secrets[name] = s
	}
	return secrets
}

// featuresOf returns the names of the operator's files for these releases.
func featuresOf(commits []string) (features []string) {
	for _, commit := range commits {
		features = append(features, commit[:7])
	}
	return features
}

// buildOperator builds the operator against the library in a folder.
func buildOperator(t *testing.T, library string, features []string) string {
	program := filepath.Join(t.TempDir(), "operator")
	command := []string{"go", "build", "-ldflags=-s -w", "-o", program}
	for _, file := range append([]string{"main"}, features...) {
		command = append(command, filepath.Join(root, "test/release/testdata/operator", file+".go"))
	}
	run(t, library, nil, command...)
	return program
}

// documentedRole returns the rules of a page's kubebuilder markers.
func documentedRole(t *testing.T, page string) (rules []rbacv1.PolicyRule) {
	marker := regexp.MustCompile(`(?m)^// \+kubebuilder:rbac:groups=(.+),resources=(.+),verbs=(.+)$`)
	for _, m := range marker.FindAllStringSubmatch(page, -1) {
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{strings.Trim(m[1], `"`)}, Resources: strings.Split(m[2], ";"), Verbs: strings.Split(m[3], ";"),
		})
	}
	if len(rules) == 0 {
		t.Fatal("the release documents no role")
	}
	return rules
}
