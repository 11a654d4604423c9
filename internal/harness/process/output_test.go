package process

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/trace"
)

func TestOutputIsRecordedWholeHoweverItIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(rapid.StringMatching(`[a-zé ]{1,8}`), 2, 30).Draw(t, "lines")
		o := &output{record: &trace.Recorder{}}
		for rest := strings.Join(lines, "\n"); rest != ""; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "bytes")
			_, _ = o.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		o.flush(true)
		var got []string
		for _, text := range trace.Since[trace.Text](o.record, 0) {
			got = append(got, text.Text)
		}
		if want := append(slices.Clone(lines), strings.Join(lines, "\n")+"\n"); !slices.Equal(got, want) {
			t.Fatalf("recorded %q, want %q", got, want)
		}
	})
}

func TestErrorsAreToldFromOtherLines(t *testing.T) {
	const same = "the line itself"
	for line, want := range map[string]string{
		"2026-01-02T03:04:05Z\tERROR\tReconciler error\t" + `{"name": "db", "error": "Secret \"db\" not found"}`: `Secret "db" not found`,
		`{"level":"error","msg":"Reconciler error","error":"no such host"}`:                                      "no such host",
		`E0102 03:04:05.000000 1 controller.go:1] "Reconciler error" err="no such host"`:                         "no such host",
		`time=now level=error msg=failed`:                                                                        same,
		`[2026-01-02] kopf.objects [ERROR   ] Handler failed`:                                                    same,
		`TypeError: account.spec is undefined`:                                                                   same,
		`{"level":"info","msg":"no error so far"}`:                                                               "",
		`ERROR Operation cannot be fulfilled: the object has been modified`:                                      "",
		`ERROR fault injected by secrettest`:                                                                     "",
	} {
		o := &output{record: &trace.Recorder{}}
		_, _ = o.Write([]byte(line + "\n"))
		if got, _ := o.problems(); got != strings.Replace(want, same, line, 1) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
