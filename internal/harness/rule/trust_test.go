package rule

import (
	"time"

	"github.com/secretkit/secretkit/internal/harness/schedule"
)

var _ = table(droppedCAs, caRotations())

func caRotations() []situation {
	const untrusted = "consistent:Secret/tls:data.tls.crt"
	tls, bundle, pod := secret("tls"), object("ConfigMap", "trust"), object("Pod", "server-0")
	intermediate := issue(oldCA, true, 10*day, nil)

	wait := func(d time.Duration) func(*run) { return func(r *run) { r.now = r.now.Add(d); r.reconciled() } }
	next := (*run).reconciled
	trust := func(cas string) func(*run) { return sets(bundle, "data.ca.crt", cas) }
	leaf := func(text string) func(*run) { return sets(tls, "data.tls.crt", text) }
	mounts := otherSets(pod, "ownerReferences", "StatefulSet server", "spec.volumes[0].secret.secretName", tls.Name)
	inEnv := otherSets(pod, "ownerReferences", "StatefulSet server", "spec.containers[0].envFrom[0].secretRef.name", tls.Name)
	roll := func(name string) func(*run) { return sets(object("StatefulSet", name), podAnnotation+"tls", "2") }
	old, both, drop := trust(oldCA.certPEM), trust(oldCA.certPEM+newCA.certPEM), trust(newCA.certPEM)
	issued, reissue := leaf(oldLeaf.certPEM), leaf(newLeaf.certPEM)
	mounted, loaded := script(old, issued, mounts, next), script(old, issued, inEnv, next)
	beside := func(ca *keyPair) func(*run) { return sets(tls, "data.ca.crt", ca.certPEM) }
	withKey := func(ca *keyPair) func(*run) {
		return sets(secret("ca"), "data.ca.crt", ca.certPEM, "data.ca.key", ca.keyPEM)
	}
	readsCA := func(name string) func(*run) {
		return otherSets(object("Pod", "client"), "spec.volumes[0].secret.secretName", name, "spec.volumes[0].secret.items[0].key", "ca.crt")
	}

	fine := func(name string, parts ...func(*run)) situation {
		return situation{name: name, script: script(parts...)}
	}
	broken := func(name string, parts ...func(*run)) situation {
		return situation{name: "a CA goes " + name, script: script(parts...), findings: untrusted}
	}
	exempt := func(exemption, name string, parts ...func(*run)) situation {
		return situation{name: "a CA goes " + name, script: script(parts...), exemption: exemption, hides: untrusted}
	}
	atOnce := broken("in the reconcile that reissues", mounted, reissue, drop)
	return []situation{
		atOnce, atOnce.contested(),
		{name: "a CA goes when it almost expires", steps: do(schedule.Age), script: script(mounted, wait(9*day), reissue, drop), findings: untrusted},
		broken("before the leaf is reissued", mounted, both, wait(day), drop),
		broken("during the rollout", mounted, both, reissue, roll("server"), next, drop),
		broken("though a pod is never told to roll", loaded, both, reissue, wait(day), drop),
		broken("that is the root of an intermediate", old, leaf(issue(intermediate, false, day, nil).certPEM+intermediate.certPEM), mounts, drop),

		fine("the pod goes before the CA", mounted, both, reissue, roll("server"), otherSets(pod, "status.phase", "Succeeded"), drop),
		fine("the CA keeps its key", mounted, trust(issue(nil, true, 99*day, oldCA.key).certPEM)),
		fine("the CA moves to another key", mounted, sets(bundle, "data.ca.crt", newCA.certPEM, "data.old.crt", oldCA.certPEM)),
		fine("TLS is switched off", mounted, trust(absent)),
		fine("the user edits the bundle", mounted, otherSets(bundle, "data.ca.crt", newCA.certPEM)),

		exempt("expired", "after it has expired", mounted, wait(11*day), reissue, drop),
		exempt("expired", "after the leaf has expired", old, leaf(issue(oldCA, false, day, nil).certPEM), mounts, wait(2*day), drop),

		exempt("own-bundle", "from beside the leaf", issued, beside(oldCA), mounts, beside(newCA)),
		broken("from beside the leaf, where a client reads it", issued, beside(oldCA), mounts, readsCA("tls"), beside(newCA)),
		exempt("own-bundle", "from beside its key", issued, withKey(oldCA), mounts, withKey(newCA)),
		broken("from beside its key, where a client reads it", issued, withKey(oldCA), mounts, readsCA("ca"), withKey(newCA)),
		broken("from beside its key, and then from a bundle", mounted, withKey(oldCA), withKey(newCA), drop),

		exempt("users-leaf", "that signed the user's leaf", old, otherSets(tls, "data.tls.crt", oldLeaf.certPEM), mounts, drop),

		exempt("had-time", "a minute after a mounted leaf", mounted, both, reissue, wait(time.Minute), drop),
		exempt("had-time", "a minute after a rollout began", loaded, both, reissue, roll("server"), wait(time.Minute), drop),
		broken("seconds after a rollout began", mounted, both, reissue, roll("server"), wait(59*time.Second), drop),

		exempt("reloads", "a reconcile after a mounted leaf", mounted, both, reissue, next, drop),
		exempt("reloads", "while only the clients roll", mounted, both, reissue, roll("clients"), next, drop),
		broken("a reconcile after a leaf in the environment", loaded, both, reissue, next, drop),

		{name: "someone has deleted the CA", steps: do(schedule.DeleteOutput), script: atOnce.script, exemption: "deleted-ca", notes: untrusted},
	}
}
