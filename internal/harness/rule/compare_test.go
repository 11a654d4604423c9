package rule

import (
	"fmt"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// A comparing is a check that compares runs. deviates tells one side's runs from the other's.
type comparing struct {
	rule     Name
	steps    []schedule.Step
	deviates func(*run) bool
}

// differs returns a row in which a field ends as usual on one side, and as other on the other.
// place is the part of its ID after the rule.
func (c comparing) differs(id state.ID, field, usual, other, place string) situation {
	return situation{
		name: field + " differs", steps: c.steps, findings: string(c.rule) + ":" + place,
		script: func(r *run) { r.set(id, field, either(c.deviates(r), other, usual)) },
	}
}

func (c comparing) logs() situation {
	entry := func(what string) string { return fmt.Sprintf(`{"time":%q,"did":%q}`, noon, what) }
	return c.differs(auth, "annotations.last", entry("create"), entry("update"), "Secret/<owner>-auth:annotations.last").dismissed("log-annotation", "it is a log")
}

// shared returns the rows for the exemptions that both CrashSafe and HistoryFree have.
func (c comparing) shared() []situation {
	issued := c.differs(auth, "data.password", "issued-1", "issued-2", "Secret/<owner>-auth:data.password")
	if c.rule == CrashSafe { // HistoryFree leaves the outside store out.
		issued.findings += " crash-safe:outside/db:password"
	}
	return []situation{
		c.logs(),
		c.differs(auth, "annotations.revision", "1", "2", "Secret/<owner>-auth:annotations.revision").dismissed("counter", "it counts writes"),
		c.differs(server, "annotations.hash", "5d41402abc", "7d793037a0", "Deployment/<owner>:annotations.hash").
			dismissed("hash-of-a-time", "the pod template has a time").then(func(r *run) { r.set(server, podAnnotation+"restartedAt", noon) }),
		issued.dismissed("issued-again", "the server agrees").then(func(r *run) { r.set(store, "data.db/password", r.objects[auth]["data.password"]) }),
		{
			name: "a second workload waits for the first", steps: c.steps, with: neverRollOut,
			exemption: "waits-for-pods", hides: string(c.rule) + ":Deployment/<owner>-proxy",
			script: func(r *run) {
				r.set(server)
				if !c.deviates(r) {
					r.set(object("Deployment", "main-proxy"))
				}
			},
		},
	}
}
