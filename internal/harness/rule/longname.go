package rule

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// longNames finds a write that the server refuses because a long name has become a part of it.
var longNames = &Check{
	Trials: []schedule.Op{schedule.LongName}, When: having(schedule.LongName), Final: true, Find: findTooLong,
	Advice: "A name goes whole into a label's value, or into the name of a Service, a volume or a container, which have at most 63 characters and no dot. " +
		"Shorten it and add a digest, or limit it in the CRD. If a webhook limits it, add that to " + option.Manifests + ", or use " + option.Never("long-name") + ".",
	Exemptions: []Exemption{
		{
			Name: "webhook-may-refuse", Note: true, Reason: "The manifests have a validating webhook, which is not called, and may refuse such a name.",
			Finding: func(c *Case, _ Finding) bool { return c.HasWebhook },
		},
		{
			Name: "refuses-the-name", Note: true, Reason: "The operator gives up, and tells the user.",
			Finding: func(c *Case, _ Finding) bool {
				return c.Trace.Ending.Verdict == trace.Settled && c.Can.Has(schedule.SeeErrors) && len(unready(c.Trace)) > 0
			},
		},
	},
}

func findTooLong(c *Case) (found []Finding) {
	for at, w := range trace.All[trace.Failed](c.Trace) {
		if w.Reason == string(metav1.StatusReasonInvalid) && strings.Contains(w.Message, schedule.Filler) && at.Phase <= trace.Ending && !c.existed(w.ID) {
			message := strings.ReplaceAll(w.Message, schedule.Filler+schedule.Filler, "")
			return []Finding{{Path: state.Path{ID: w.ID, Field: refused}, At: at, What: fmt.Sprintf("with a long name, the server refuses its write: %s", message)}}
		}
	}
	return nil
}
