package rule

import (
	"encoding/base64"
	"fmt"
	"time"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var renewed = issue(nil, true, 9000*day, nil)

// expires stores a credential, lets a long time pass, and then calls respond if there is one.
func expires(name, key, text string, fact trace.Expired, respond func(*run)) situation {
	return situation{
		name: name, steps: do(schedule.Expire), findings: "renews:Secret/<owner>-auth:data." + key,
		script: func(r *run) {
			r.set(auth, "data."+key, text)
			r.step(schedule.Expire)
			if !fact.Backdated {
				r.now = r.now.Add(8000 * day)
			}
			r.add(fact)
			if respond != nil {
				respond(r)
			}
		},
	}
}

func tokenUntil(end time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"HS256"}`)) + "." + encode(fmt.Appendf(nil, `{"exp":%d}`, end.Unix())) + ".c2ln"
}

var (
	renews       = stores("tls.crt", renewed.certPEM)
	neverRenewed = expires("a certificate expires", "tls.crt", oldLeaf.certPEM, trace.Expired{}, nil)
	backdated    = expires("a backdated JWT stays", "token", tokenUntil(start.Add(-time.Hour)), trace.Expired{Backdated: true}, nil)
)

func (s situation) passes(name string) situation {
	s.name += ", but " + name
	s.findings = ""
	return s
}

var _ = table(expiredCredentials, []situation{
	neverRenewed, backdated,
	neverRenewed.then(renews).passes("it is renewed"),
	expires("a JWT expires", "token", tokenUntil(start.Add(time.Hour)), trace.Expired{}, nil),
	expires("only a restart renews it", "tls.crt", oldLeaf.certPEM, trace.Expired{Asleep: true}, renews).using(managed),
	expires("a bundle has an expired CA", "ca.crt", oldCA.certPEM+renewed.certPEM, trace.Expired{}, nil).passes("also a valid one"),
	neverRenewed.dismissed("supplied", "it is the user's").using(sourceIs(oldLeaf.certPEM)),
	neverRenewed.dismissed("not-in-use", "its Secret is immutable").then(sets(auth, "immutable", "true")),
	backdated.dismissed("keeps-a-schedule", "an annotation says when it is due").then(sets(auth, "annotations.renew-at", evening)),
	backdated.dismissed("keeps-a-schedule", "the status says when it is due").then(sets(db, "status.renewAt", "2030-03-01T00:00:00Z")),
	neverRenewed.dismissed("rotates-in-stages", "only for a day").then(func(r *run) {
		if r.step(schedule.Wait) {
			renews(r)
		}
	}),
	{
		name: "a CA of ten years expires", steps: do(schedule.Expire), exemption: "lasts-for-years", notes: "renews:Secret/<owner>-auth:data.ca.crt",
		script: expires("", "ca.crt", issue(nil, true, 3650*day, nil).certPEM, trace.Expired{}, nil).script,
	},
})
