package rule_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A rotationStep is one write, the end of a reconcile, or a wait. A write sets fields, and an
// empty value removes one.
type rotationStep struct {
	kind, name string
	fields     map[string]string
	byUser     bool
	wait       time.Duration
}

var rotationStart = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func rotationWrite(kind, name string, pairs ...string) rotationStep {
	st := rotationStep{kind: kind, name: name, fields: map[string]string{}, byUser: kind == "Pod" || kind == "Database"}
	for pair := range slices.Chunk(pairs, 2) {
		st.fields[pair[0]] = pair[1]
	}
	return st
}

func rotationTrace(steps ...rotationStep) *trace.Trace {
	var record trace.Recorder
	record.Enter(trace.Steps)
	now, objects := rotationStart, map[state.ID]state.Object{}
	for _, st := range steps {
		now = now.Add(st.wait)
		if st.kind == "" {
			record.Add(trace.Reconciled{})
			continue
		}
		id := state.ID{Kind: st.kind, Namespace: "shop", Name: st.name}
		next := state.Object{ID: id, Fields: map[string]string{state.Exists: "true"}}
		maps.Copy(next.Fields, objects[id].Fields)
		maps.Copy(next.Fields, st.fields)
		maps.DeleteFunc(next.Fields, func(_, value string) bool { return value == "" })
		record.Add(trace.Write{ID: id, ByOperator: !st.byUser, Time: now, Diff: state.Between(objects[id], next)})
		if st.kind == "Database" {
			record.Add(trace.Edited{})
		}
		objects[id] = next
	}
	owner := state.ID{Kind: "Database", Namespace: "shop", Name: "db"}
	return record.Close(trace.Trace{Owners: []state.ID{owner}, Final: slices.Collect(maps.Values(objects))})
}

// rotationVerdict returns "finding", the name of a note, the names of the exemptions, or "". A
// schedule without steps has the trace fresh.
func rotationVerdict(t *testing.T, name rule.Name, check int, last schedule.Step, own, fresh *trace.Trace) (verdict string) {
	plan := schedule.Schedule{Owners: []client.Object{&corev1.ConfigMap{}}, Steps: []schedule.Step{last}}
	c := rule.Case{Plan: plan, Trace: own, Context: &rule.Context{
		Settings: &rule.Settings{}, Tally: rule.NewTally(), Comparer: &state.Comparer{}, Effort: state.Quick,
		Wanted: func(rule.Name, rule.Place) bool { return true }, Noisy: func(rule.Place) bool { return false },
		Traces: func(s schedule.Schedule, _ trace.Phase, n int) ([]*trace.Trace, error) {
			if len(s.Steps) == 0 {
				return slices.Repeat([]*trace.Trace{fresh}, n), nil
			}
			return slices.Repeat([]*trace.Trace{own}, n), nil
		},
	}}
	found, err := c.Judge(name, rule.Table[name.Rank()].Checks[check])
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range found {
		if f.Note != nil {
			return f.Note.Name
		}
		verdict = "finding"
	}
	if verdict == "" {
		for use := range c.Tally.Exempted {
			if use.Exemption != "records-history" {
				verdict += use.Exemption
			}
		}
	}
	return verdict
}

func TestACAMustStayWhileAPodHasItsLeaf(t *testing.T) {
	type pair struct {
		cert           *x509.Certificate
		key            ed25519.PrivateKey
		text, keyAsPEM string
	}
	const day = 24 * time.Hour
	issue := func(parent *pair, isCA bool, lifetime time.Duration, key ed25519.PrivateKey) *pair {
		if key == nil {
			_, key, _ = ed25519.GenerateKey(nil)
		}
		p := &pair{key: key, cert: &x509.Certificate{
			Subject: pkix.Name{CommonName: "db"}, IsCA: isCA, BasicConstraintsValid: true, NotAfter: rotationStart.Add(lifetime),
		}}
		if parent == nil {
			parent = p
		}
		cert, err := x509.CreateCertificate(rand.Reader, p.cert, parent.cert, key.Public(), parent.key)
		der, keyErr := x509.MarshalPKCS8PrivateKey(key)
		if err != nil || keyErr != nil {
			t.Fatal(err, keyErr)
		}
		p.text = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
		p.keyAsPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
		return p
	}
	oldCA, newCA := issue(nil, true, 10*day, nil), issue(nil, true, 99*day, nil)
	intermediate := issue(oldCA, true, 10*day, nil)
	oldLeaf, newLeaf := issue(oldCA, false, 20*day, nil).text, issue(newCA, false, 20*day, nil).text

	type steps = []rotationStep
	write, next := rotationWrite, rotationStep{}
	wait := func(d time.Duration) rotationStep { return rotationStep{wait: d} }
	byUser := func(st rotationStep) rotationStep { st.byUser = true; return st }
	trust := func(cas string) rotationStep { return write("ConfigMap", "trust", "data.ca.crt", cas) }
	leaf := func(text string) rotationStep { return write("Secret", "tls", "data.tls.crt", text) }
	mounts := write("Pod", "server-0", "ownerReferences", "StatefulSet server", "spec.volumes[0].secret.secretName", "tls")
	inEnv := write("Pod", "server-0", "ownerReferences", "StatefulSet server", "spec.containers[0].envFrom[0].secretRef.name", "tls")
	roll := func(name string) rotationStep {
		return write("StatefulSet", name, "spec.template.metadata.annotations.tls", "2")
	}
	start := func(pod rotationStep, rest ...rotationStep) steps {
		return append(steps{trust(oldCA.text), leaf(oldLeaf), pod, next}, rest...)
	}
	both, drop, reissue := trust(oldCA.text+newCA.text), trust(newCA.text), leaf(newLeaf)
	beside := func(ca *pair) rotationStep { return write("Secret", "tls", "data.ca.crt", ca.text) }
	store := func(ca *pair) rotationStep {
		return write("Secret", "ca", "data.ca.crt", ca.text, "data.ca.key", ca.keyAsPEM)
	}
	readsCA := func(secret string) rotationStep {
		return write("Pod", "client", "spec.volumes[0].secret.secretName", secret, "spec.volumes[0].secret.items[0].key", "ca.crt")
	}

	for name, tc := range map[string]struct {
		steps steps
		op    schedule.Op
		want  string
	}{
		"all in one reconcile":             {steps: start(mounts, reissue, drop), want: "finding"},
		"when the CA almost expires":       {steps: start(mounts, wait(9*day), reissue, drop), op: schedule.Age, want: "finding"},
		"before the leaf is reissued":      {steps: start(mounts, both, wait(day), drop), want: "finding"},
		"while the rollout is under way":   {steps: start(mounts, both, reissue, roll("server"), next, drop), want: "finding"},
		"a pod that is never told to roll": {steps: start(inEnv, both, reissue, wait(day), drop), want: "finding"},
		"the root of an intermediate": {
			steps: steps{trust(oldCA.text), leaf(issue(intermediate, false, day, nil).text + intermediate.text), mounts, drop}, want: "finding",
		},

		"the pod has gone first":      {steps: start(mounts, both, reissue, roll("server"), write("Pod", "server-0", "status.phase", "Succeeded"), drop)},
		"the CA keeps its key":        {steps: start(mounts, trust(issue(nil, true, 99*day, oldCA.key).text))},
		"the CA moves to another key": {steps: start(mounts, write("ConfigMap", "trust", "data.ca.crt", newCA.text, "data.old.crt", oldCA.text))},
		"TLS is switched off":         {steps: start(mounts, trust(""))},
		"the user edits the bundle":   {steps: start(mounts, byUser(drop))},

		"the CA has expired": {steps: start(mounts, wait(11*day), reissue, drop), want: "expired"},
		"the leaf has expired": {
			steps: steps{trust(oldCA.text), leaf(issue(oldCA, false, day, nil).text), mounts, wait(2 * day), drop}, want: "expired",
		},

		"only beside the leaf":             {steps: steps{leaf(oldLeaf), beside(oldCA), mounts, beside(newCA)}, want: "own-bundle"},
		"beside the leaf, for a client":    {steps: steps{leaf(oldLeaf), beside(oldCA), mounts, readsCA("tls"), beside(newCA)}, want: "finding"},
		"only beside its key":              {steps: steps{leaf(oldLeaf), store(oldCA), mounts, store(newCA)}, want: "own-bundle"},
		"beside its key, for a client":     {steps: steps{leaf(oldLeaf), store(oldCA), mounts, readsCA("ca"), store(newCA)}, want: "finding"},
		"beside its key, then in a bundle": {steps: start(mounts, store(oldCA), store(newCA), drop), want: "finding"},

		"the user's leaf": {steps: steps{trust(oldCA.text), byUser(leaf(oldLeaf)), mounts, drop}, want: "users-leaf"},

		"a minute after a mounted leaf":  {steps: start(mounts, both, reissue, wait(time.Minute), drop), want: "had-time"},
		"a minute after a rollout began": {steps: start(inEnv, both, reissue, roll("server"), wait(time.Minute), drop), want: "had-time"},
		"seconds after a rollout began":  {steps: start(mounts, both, reissue, roll("server"), wait(59*time.Second), drop), want: "finding"},

		"a reconcile after a mounted leaf": {steps: start(mounts, both, reissue, next, drop), want: "reloads"},
		"only the clients roll":            {steps: start(mounts, both, reissue, roll("clients"), next, drop), want: "reloads"},
		"a reconcile after a leaf in env":  {steps: start(inEnv, both, reissue, next, drop), want: "finding"},

		"someone has deleted the CA": {steps: start(mounts, reissue, drop), op: schedule.DeleteOutput, want: "deleted-ca"},
	} {
		if got := rotationVerdict(t, rule.Consistent, 1, schedule.Step{Op: tc.op}, rotationTrace(tc.steps...), nil); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
