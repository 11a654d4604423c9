package rule_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
)

func TestAnEditedOwnerMayKeepWhatARotationChose(t *testing.T) {
	type steps = []rotationStep
	write := rotationWrite
	login := func(user, password string) rotationStep {
		return write("Secret", "app", "data.username", user, "data.password", password)
	}
	// The fresh run has the last password, as if both were masked.
	const first, last = "Zq81xT7vLw02", "Rk55mB3nYe94"
	edit := write("Database", "db", "spec.token", "2")
	dsn := func(text string) rotationStep { return write("Secret", "client", "data.dsn", text) }
	algorithm := func(name string) rotationStep { return write("Database", "db", "spec.key.algorithm", name) }
	leaf := func(usages string) rotationStep { return write("Secret", "tls", "x509.tls.crt.usages", usages) }
	rsa, ecdsa := leaf("RSA key, KeyUsage 5, ExtKeyUsage [1]"), leaf("ECDSA key, KeyUsage 1, ExtKeyUsage [1]")

	for name, tc := range map[string]struct {
		edited, fresh steps
		want          string
	}{
		"the second role": {
			steps{login("app_a", first), edit, login("app_b", last), dsn("user=app_b")}, steps{login("app_a", last), dsn("user=app_a")}, "rotates-with-a-password",
		},
		"a role that changes alone":  {steps{login("app_a", last), edit, login("app_b", last)}, steps{login("app_a", last)}, "finding"},
		"a role that the edit names": {steps{login("app_a", first), edit, login("app_b", last)}, steps{login("app_c", last)}, "finding"},
		"a stale host beside the second role": {
			steps{login("app_a", first), edit, login("app_b", last), dsn("host=old user=app_b")}, steps{login("app_a", last), dsn("host=new user=app_a")}, "finding",
		},

		"a cleared algorithm":      {steps{algorithm("RSA2048"), rsa, algorithm("")}, steps{ecdsa}, "keeps-an-algorithm"},
		"another algorithm":        {steps{algorithm("RSA2048"), rsa, algorithm("P256")}, steps{ecdsa}, "finding"},
		"another field is cleared": {steps{algorithm("fast"), rsa, algorithm("")}, steps{ecdsa}, "finding"},
		"stale usages too":         {steps{algorithm("RSA2048"), leaf("RSA key, KeyUsage 5, ExtKeyUsage [2]"), algorithm("")}, steps{ecdsa}, "finding"},
	} {
		step := schedule.Step{Op: schedule.Edit, Object: &corev1.ConfigMap{}}
		if got := rotationVerdict(t, rule.HistoryFree, 0, step, rotationTrace(tc.edited...), rotationTrace(tc.fresh...)); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
