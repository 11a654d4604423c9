package rule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const longLifetime = 5 * 366 * 24 * time.Hour

// expiredCredentials finds a certificate or a JWT that the operator has issued, and lets expire.
var expiredCredentials = &Check{
	Trials: []schedule.Op{schedule.Expire}, When: having(schedule.Expire), Final: true,
	Find: func(c *Case) []Finding { return slices.Concat(c.expired(c.Trace), c.renewedByChance()) },
	Advice: "It is issued only when it is absent, or only shortly before it expires. In every reconcile, parse it and renew it if it is due or overdue, " +
		"and return a RequeueAfter for the next renewal.",
	Exemptions: []Exemption{
		{Name: "supplied", Reason: "The user or another controller, such as cert-manager, has supplied it."},
		{
			Name: "not-in-use", Reason: "The Secret is immutable, or the key is in " + option.Stable + " or is named like an earlier value.",
			Finding: func(c *Case, f Finding) bool { return c.isFrozen(f) || guess.Earlier(f.Path.Field) },
		},
		{
			Name: "keeps-a-schedule", Finding: (*Case).keepsSchedule,
			Reason: "The harness has backdated it, and the operator may go by a time in the Secret's metadata or by a future one in a status.",
		},
		endsLater(func(c *Case, later *trace.Trace) []Finding {
			return slices.Concat(c.expired(later), c.renewedByChance())
		}),
		{
			Name: "lasts-for-years", Note: true, Reason: "It lasts for over five years, and may be meant to be replaced by hand.",
			Finding: func(c *Case, f Finding) bool {
				for _, v := range c.Trace.Values().All {
					if e := content.ExpiringIn(v.Text); v.Path == f.Path && e != nil {
						return e.Expires.Sub(began(c.Trace)) > longLifetime
					}
				}
				return false
			},
		},
	},
}

func began(t *trace.Trace) time.Time {
	for _, w := range trace.All[trace.Write](t) {
		if !w.Time.IsZero() {
			return w.Time
		}
	}
	return t.Time
}

func (c *Case) expired(t *trace.Trace) (found []Finding) {
	for _, obj := range made(t) {
		for p, text := range obj.Data() {
			e := content.ExpiringIn(text)
			if e == nil || e.Expires.After(c.now(t)) {
				continue
			}
			f := c.finding(t, p, fmt.Sprintf("the %s in %q of %s has expired, and is not renewed", e.Noun(), strings.TrimPrefix(p.Field, "data."), p.ID))
			if slices.ContainsFunc(supplied(t), e.In) {
				f.excuse = "supplied"
			}
			found = append(found, f)
		}
	}
	return found
}

// now returns the operator's time at the end of a run.
func (c *Case) now(t *trace.Trace) time.Time {
	if expiry(t).Backdated {
		return began(t)
	}
	return t.Time
}

func expiry(t *trace.Trace) trace.Expired {
	for _, e := range trace.All[trace.Expired](t) {
		return e
	}
	return trace.Expired{}
}

// renewedByChance finds what is renewed only because the harness has restarted the operator.
func (c *Case) renewedByChance() (found []Finding) {
	if !c.Managed || !expiry(c.Trace).Asleep {
		return nil
	}
	for _, w := range trace.Writes(trace.After(c.Trace.Until(trace.Ending), schedule.Expire)) {
		for _, d := range w.Diff {
			if e := content.ExpiringIn(d.A); w.ByOperator && w.Kind == "Secret" && e != nil && e.Expires.Before(w.Time) {
				f := c.finding(c.Trace, d.Path, fmt.Sprintf("the %s in %q of %s is renewed only if the operator happens to restart", e.Noun(), strings.TrimPrefix(d.Field, "data."), d.ID))
				f.Advice = "No reconcile comes before it expires, since a predicate drops the resync or the lifetime is shorter. Return a RequeueAfter for the renewal."
				found = append(found, f)
			}
		}
	}
	return found
}

func (c *Case) keepsSchedule(f Finding) bool {
	t := c.Trace
	if !expiry(t).Backdated {
		return false
	}
	for _, obj := range t.Final {
		for field, value := range obj.Fields {
			inSecret := obj.ID == f.Path.ID && (strings.HasPrefix(field, "annotations.") && state.MaskTimes(value) != value || state.IsTime(value))
			date, err := time.Parse(time.DateOnly, value[:min(len(value), len(time.DateOnly))])
			if inSecret || (state.Path{Field: field}).InStatus() && err == nil && date.After(began(t)) && isOnlyDate(t, date) {
				return true
			}
		}
	}
	return false
}

// isOnlyDate reports whether a date is not just the expiry of something that is stored.
func isOnlyDate(t *trace.Trace, date time.Time) bool {
	return !slices.ContainsFunc(t.Final, func(obj state.Object) bool {
		for _, text := range obj.Data() {
			if e := content.ExpiringIn(text); e != nil && e.Expires.Sub(date).Abs() < 48*time.Hour {
				return true
			}
		}
		return false
	})
}
