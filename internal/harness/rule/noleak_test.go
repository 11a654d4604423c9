package rule

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// logsItsOwn stores a value under a key, and logs it.
func logsItsOwn(key string, value func(*run) string) func(*run) {
	return func(r *run) {
		text := value(r)
		r.set(auth, "data."+key, text)
		r.log("stored " + text)
	}
}

func logsTheSource(r *run) { r.log("using " + r.source()) }

func sourceIs(password string) func(*Case) {
	return func(c *Case) { c.Plan.Sources = sourceWith(password) }
}

const loggedSource = "no-leak:Secret/login:data.password:log"

var _ = table(leakedValues, []situation{
	{name: "it logs the user's password", script: logsTheSource, findings: loggedSource},
	{name: "it logs a generated password", script: logsItsOwn("password", (*run).random), findings: "no-leak:Secret/<owner>-auth:data.password:log"},
	{
		name: "it logs a random user name", script: logsItsOwn("username", (*run).random),
		exemption: "public", hides: "no-leak:Secret/<owner>-auth:data.username:log",
	},
	{
		name: "it logs a key that is listed as public", with: func(c *Case) { c.Public = []string{"login/password"} }, script: logsTheSource,
		exemption: "public", hides: loggedSource,
	},
	{
		name: "it logs a user name that is listed as confidential", with: func(c *Case) { c.Confidential = []string{"username"} },
		script: logsItsOwn("username", (*run).random), findings: "no-leak:Secret/<owner>-auth:data.username:log",
	},
	{
		name: "only the user name in a logged URL is random", exemption: "not-random", hides: "no-leak:Secret/<owner>-auth:data.url:log",
		script: func(r *run) {
			user := r.random()
			r.set(auth, "data.url", "db://"+user+"@primary")
			r.log("db://" + user + "@primary")
			r.set(auth, "data.username", user)
		},
	},
	{name: "the user's password is a plain word", with: sourceIs("changeme"), script: logsTheSource, exemption: "not-a-password", hides: loggedSource},
	{
		name: "it logs a value from the spec", script: logsItsOwn("password", (*run).team),
		exemption: "in-plain-sight", hides: "no-leak:Secret/<owner>-auth:data.password:log",
	},
	{
		name: "it logs a constant", script: logsItsOwn("options", func(*run) string { return "sslmode=require" }),
		exemption: "not-random", hides: "no-leak:Secret/<owner>-auth:data.options:log",
	},
})

// failsToStore returns a new password whose write fails.
func failsToStore(r *run) string {
	password := r.random()
	r.add(trace.Failed{ID: auth, Data: map[string][]byte{"password": []byte(password)}})
	return password
}

var _ = table(lostValues, []situation{
	{
		name: "a password whose write failed reaches a ConfigMap", steps: []schedule.Step{failedWrite}, findings: "crash-safe:ConfigMap/<owner>:data.url",
		script: func(r *run) { r.set(settings, "data.url", "db://"+failsToStore(r)) },
	},
	{
		name: "a password whose write failed goes to a server", steps: []schedule.Step{failedWrite}, findings: "crash-safe:outside/db:password",
		script: func(r *run) {
			password := failsToStore(r)
			r.add(trace.OutsideWrite{})
			r.set(store, "data.db/password", password)
		},
	},
	{
		name: "a server has a password before its write fails", steps: []schedule.Step{failedWrite},
		exemption: "server-had-it-first", hides: "crash-safe:outside/db:password",
		script: func(r *run) {
			r.add(trace.OutsideWrite{})
			r.set(store, "data.db/password", failsToStore(r))
			r.reconciled()
		},
	},
	{
		name: "a constant whose write failed reaches a ConfigMap", steps: []schedule.Step{failedWrite},
		exemption: "nothing-lost", hides: "crash-safe:ConfigMap/<owner>:data.url",
		script: func(r *run) {
			r.add(trace.Failed{ID: auth, Data: map[string][]byte{"password": []byte(newPassword)}})
			r.set(settings, "data.url", "db://"+newPassword)
		},
	},
})

func TestALeakHasOneIDInEveryFormAndACopyInASecretIsNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching("Pw7k[0-9a-f]{6}[ \n\"<&/密]{0,3}").Draw(t, "password")
		text := "using " + rapid.SampledFrom(state.Forms(password)).Draw(t, "form")
		s := situation{with: sourceIs(password), script: func(r *run) {
			r.log(text)
			r.add(trace.Text{Medium: trace.Event, Text: "using the Secret login"})
			r.set(auth, "data.username", text)
			r.set(settings, "data.settings", text)
		}}
		if got, _ := idsOf(judge(t, s.newCase(), NoLeak, leakedValues)); got != union(loggedSource, "no-leak:ConfigMap/<owner>:data.settings") {
			t.Fatalf("got %q", got)
		}
	})
}

func TestALeakThatIsQuotedTwiceIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := situation{
			with:   sourceIs(rapid.StringMatching(`Pw7kQ2mZ["\\\n]x`).Draw(t, "password")),
			script: func(r *run) { r.log(fmt.Sprintf("error=%q", fmt.Sprintf("bad login %q", r.source()))) },
		}
		if got, _ := idsOf(judge(t, s.newCase(), NoLeak, leakedValues)); got != loggedSource {
			t.Fatalf("got %q", got)
		}
	})
}
