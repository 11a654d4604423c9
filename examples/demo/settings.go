package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

const redirectLine = "REDIRECT_TO_OBJECT_STORAGE = True\n"

// A controller is a controller, alone in its namespace.
type controller struct {
	*operator
	app        *object
	last       writes // in the latest step
	now, total score
}

type score struct{ writes, rollouts, changedPasswords, lostFlags int }

func (c *controller) count(all writes) {
	// The database Secret has no owner: the demo wrote it.
	c.last = all.where(func(w write) bool { return w.GetNamespace() == c.app.GetNamespace() && len(w.GetOwnerReferences()) > 0 })
	lost := c.last.of("Secret").where(func(w write) bool { return !strings.Contains(value(w.object, "settings.py"), redirectLine) })
	c.now = score{len(c.last), len(rolled(c.last)), len(c.last.changing("secret-key")), len(lost)}
	c.total = score{
		c.total.writes + c.now.writes, c.total.rollouts + c.now.rollouts,
		c.total.changedPasswords + c.now.changedPasswords, c.total.lostFlags + c.now.lostFlags,
	}
}

// rolled returns a Deployment's name for each change of its pod template, sorted.
func rolled(ws writes) []string {
	template := func(d *object) any { return d.Object["spec"].(map[string]any)["template"] }
	var names []string
	for _, w := range ws.of("Deployment") {
		if w.before != nil && !reflect.DeepEqual(template(w.before), template(w.object)) {
			names = append(names, w.GetName())
		}
	}
	slices.Sort(names)
	return names
}

func printScores(ours, plain score) {
	const row = "   %-10v %7v %9v %18v %11v\n"
	fmt.Printf(row, "", "writes", "rollouts", "changed passwords", "lost flags")
	fmt.Printf(row, "secretkit", ours.writes, ours.rollouts, ours.changedPasswords, ours.lostFlags)
	fmt.Printf(row, "plain", plain.writes, plain.rollouts, plain.changedPasswords, plain.lostFlags)
}

func settingsSteps(s *demo) {
	fmt.Print(`
Two controllers get the same App, each in a namespace of its own:
examples/settings, built on secretkit, and examples/plain, with the usual bugs.
A watch counts each version of a Secret, Deployment, Service or Job that they store.
A lost flag is a version of settings.py without REDIRECT_TO_OBJECT_STORAGE.
`)
	enter := func(program string) *controller {
		return &controller{operator: s.operator(program, "--namespace="+program), app: named("settings.example.com/v1", "App", program, "shop")}
	}
	ours, plain := enter("settings"), enter("plain")
	round := func(action string, act func(*controller)) {
		s.step(action)
		both := []*controller{ours, plain}
		for _, c := range both {
			act(c)
		}
		for _, c := range both {
			s.awaitReason(c.app, "Reconciled")
			c.settle()
		}
		all := s.writes()
		ours.count(all)
		plain.count(all)
		printScores(ours.now, plain.now)
	}

	round("Create the App, with redirectToObjectStorage on and hideGuardedDistributions off.",
		func(c *controller) { s.createSample(c.app.GetNamespace()) })
	s.claim(ours.now == score{writes: 5} && len(ours.last.of("Secret")) == 1 && len(ours.last.of("Deployment")) == 3,
		"secretkit wrote a Secret, three Deployments and a Service, once each")
	s.claim(value(ours.last.of("Secret")[0].object, "secret-key") != "", "the Secret holds a generated password")

	round("Restart the operators.", func(c *controller) { c.restart() })
	s.claim(ours.now == score{}, "secretkit reconciled, and wrote nothing")

	round("Edit a label: team becomes checkout.",
		func(c *controller) { s.patch(c.app, `{"spec":{"inheritedMetadata":{"labels":{"team":"checkout"}}}}`) })
	labelled := ours.last.where(func(w write) bool { return w.GetLabels()["team"] == "checkout" })
	s.claim(ours.now == score{writes: 5} && len(labelled) == 5, "secretkit labelled its five objects, and restarted no pod")

	round("Edit a flag: hideGuardedDistributions goes on.",
		func(c *controller) { s.patch(c.app, `{"spec":{"hideGuardedDistributions":true}}`) })
	secrets := ours.last.of("Secret")
	s.claim(len(secrets) == 1 && strings.Contains(value(secrets[0].object, "settings.py"), "HIDE_GUARDED_DISTRIBUTIONS = True\n"),
		"secretkit wrote the new setting once")
	s.claim(slices.Equal(rolled(ours.last), []string{"shop-api", "shop-content", "shop-worker"}), "each Deployment rolled once")
	s.claim(len(ours.last.of("Job")) == 1, "one migration Job was created")

	fmt.Println("\nIn all:")
	printScores(ours.total, plain.total)
	s.claim(ours.total.changedPasswords == 0 && ours.total.lostFlags == 0, "secretkit kept the password and the flag throughout")
	s.claim(plain.total.changedPasswords > 0 && plain.total.rollouts > ours.total.rollouts,
		"the plain controller changed the password, and restarted pods for nothing")
}
