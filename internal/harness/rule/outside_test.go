package rule

import "github.com/secretkit/secretkit/internal/harness/schedule"

func tellsServer(r *run) { r.set(store, "data.main/password", r.objects[auth]["data.password"]) }

var serverDisagrees = situation{
	name: "the server gets another password than the Secret", findings: "consistent:Secret/<owner>-auth:data.password",
	script: func(r *run) { newSecretValue(r); r.set(store, "data.main/password", r.random()) },
}

var _ = table(serversPasswords, []situation{
	serverDisagrees,
	{name: "a lost password is generated again, and the login fails", steps: do(schedule.DeleteOutput), findings: serverDisagrees.findings, script: func(r *run) {
		script(newSecretValue, tellsServer)(r)
		r.step(schedule.DeleteOutput)
		script(newSecretValue, refusesIt)(r)
	}},
	serverDisagrees.then(tellsServer).passes("then the right one"),
	serverDisagrees.dismissed("says-so", "it reports that").then(refusesIt),
	serverDisagrees.dismissed("may-be-a-hash", "that is a hash").then(sets(store, "data.main/password", saltedHash(oldPassword))),
	serverDisagrees.dismissed("rotates-in-stages", "only for a day").then(func(r *run) {
		if r.step(schedule.Wait) {
			tellsServer(r)
		}
	}),
})
