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
	password   string  // the latest that was stored
	backup     *object // of the Secret
}

type score struct{ writes, rollouts, changedPasswords, lostFlags int }

func (c *controller) count(all writes) {
	c.last = nil
	changed := 0
	for _, w := range all {
		// The demo writes the database Secret, which has no owner, and makes every deletion.
		if w.GetNamespace() != c.app.GetNamespace() || len(w.GetOwnerReferences()) == 0 || w.deleted {
			continue
		}
		before := c.password
		if w.GetKind() == "Secret" {
			c.password = value(w.object, "secret-key")
		}
		if c.isRestore(w) {
			continue
		}
		c.last = append(c.last, w)
		if before != "" && before != c.password {
			changed++
		}
	}
	lost := c.last.of("Secret").where(func(w write) bool { return !strings.Contains(value(w.object, "settings.py"), redirectLine) })
	c.now = score{len(c.last), len(rolled(c.last)), changed, len(lost)}
	c.total = score{
		c.total.writes + c.now.writes, c.total.rollouts + c.now.rollouts,
		c.total.changedPasswords + c.now.changedPasswords, c.total.lostFlags + c.now.lostFlags,
	}
}

func (c *controller) secret() *object {
	return named("v1", "Secret", c.app.GetNamespace(), "shop-settings")
}

// restore puts the backup in place of any Secret that the controller has made since.
func (c *controller) restore() {
	s := c.demo
	c.backup.SetUID("")
	c.backup.SetResourceVersion("")
	if s.exists(c.backup) {
		s.must(s.client.Update(s.ctx, c.backup))
	} else {
		s.must(s.client.Create(s.ctx, c.backup))
	}
}

func (c *controller) isRestore(w write) bool {
	return c.backup != nil && w.GetUID() == c.backup.GetUID() && w.GetResourceVersion() == c.backup.GetResourceVersion()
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
	// round waits until our App has the given reason, and returns its message.
	round := func(action, reason string, act func(*controller)) string {
		s.step(action)
		act(ours)
		act(plain)
		message := s.awaitReason(ours.app, reason)
		s.awaitReason(plain.app, "Reconciled")
		ours.settle()
		plain.settle()
		all := s.writes()
		ours.count(all)
		plain.count(all)
		printScores(ours.now, plain.now)
		return message
	}

	round("Create the App, with redirectToObjectStorage on and hideGuardedDistributions off.", "Reconciled",
		func(c *controller) { s.createSample(c.app.GetNamespace()) })
	s.claim(ours.now == score{writes: 5} && len(ours.last.of("Secret")) == 1 && len(ours.last.of("Deployment")) == 3,
		"secretkit wrote a Secret, three Deployments and a Service, once each")
	first := ours.password
	s.claim(first != "", "the Secret holds a generated password")

	round("Restart the operators.", "Reconciled", func(c *controller) { c.restart() })
	s.claim(ours.now == score{}, "secretkit reconciled, and wrote nothing")

	round("Edit a label: team becomes checkout.", "Reconciled",
		func(c *controller) { s.patch(c.app, `{"spec":{"inheritedMetadata":{"labels":{"team":"checkout"}}}}`) })
	labelled := ours.last.where(func(w write) bool { return w.GetLabels()["team"] == "checkout" })
	s.claim(ours.now == score{writes: 5} && len(labelled) == 5, "secretkit labelled its five objects, and restarted no pod")

	round("Edit a flag: hideGuardedDistributions goes on.", "Reconciled",
		func(c *controller) { s.patch(c.app, `{"spec":{"hideGuardedDistributions":true}}`) })
	secrets := ours.last.of("Secret")
	s.claim(len(secrets) == 1 && strings.Contains(value(secrets[0].object, "settings.py"), "HIDE_GUARDED_DISTRIBUTIONS = True\n"),
		"secretkit wrote the new setting once")
	s.claim(slices.Equal(rolled(ours.last), []string{"shop-api", "shop-content", "shop-worker"}), "each Deployment rolled once")
	s.claim(len(ours.last.of("Job")) == 1, "one migration Job was created")

	message := round("Back up the Secret, and delete it while the operators restart.", "CredentialLost", func(c *controller) {
		c.stop()
		c.backup = s.get(c.secret())
		s.must(s.client.Delete(s.ctx, c.secret()))
		c.start()
	})
	s.claim(ours.now == score{} && !s.exists(ours.secret()), "secretkit made no new password, and left the pods running")
	fmt.Println("   The App has Ready=False, with the reason CredentialLost:", message)
	s.claim(plain.now.changedPasswords > 0 && plain.now.rollouts > 0, "the plain controller made a new password, rolled the pods, and reports Ready")

	round("Restore the Secret from the backup.", "Reconciled", (*controller).restore)
	s.claim(ours.now == score{} && value(s.get(ours.secret()), "secret-key") == first,
		"secretkit's App is Ready again, with its first password and no pod rolled")

	fmt.Println("\nIn all:")
	printScores(ours.total, plain.total)
	s.claim(ours.total.changedPasswords == 0 && ours.total.lostFlags == 0, "secretkit kept the password and the flag throughout")
	s.claim(plain.total.changedPasswords > 0 && plain.total.rollouts > ours.total.rollouts,
		"the plain controller changed the password, and restarted pods for nothing")
}
