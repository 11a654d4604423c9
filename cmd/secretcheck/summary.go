package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/secretkit/secretkit/internal/harness"
	"github.com/secretkit/secretkit/internal/harness/report"
	"github.com/secretkit/secretkit/internal/harness/rule"
)

// A summary is the result of a check. Its JSON form is part of the API.
type summary struct {
	Version string `json:"version"`
	// Result is "clean", "findings" or "unchecked".
	Result   string    `json:"result"`
	Error    string    `json:"error,omitempty"`
	Findings []finding `json:"findings"`
	// These four fields list finding IDs.
	Accepted    []string `json:"accepted"`
	Unmatched   []string `json:"unmatchedIgnores"`
	Dismissed   []string `json:"dismissed"`
	Unconfirmed []string `json:"unconfirmed"`

	Warnings     []string    `json:"warnings"`
	NotReached   []unreached `json:"notReached"`
	NotCheckable []string    `json:"notCheckable"`
	Seed         uint64      `json:"seed"`
	Schedules    int         `json:"schedules"`
	Runs         int         `json:"runs"`

	tally string
}

type unreached struct {
	Phase string `json:"phase"`
	Left  int    `json:"left,omitempty"`
}

type finding struct {
	ID     string `json:"id"`
	Rule   string `json:"rule"`
	Report string `json:"report"`
}

func describe(f rule.Finding) finding {
	f.Advice = inFlags(cmp.Or(f.Advice, f.Rule.Advice))
	return finding{f.ID(), f.Rule.Name, report.Finding(f)}
}

// notCheckable lists what only package secrettest can check, because it runs in the
// same process as the operator.
var notCheckable = []string{
	"read-once, and a failed read from a cache: those reads make no request",
	"what takes hours or days: renewals, expiry, grace periods and the resync",
	"whether an error is retried, and damage that a restart repairs",
}

// nonNil returns a copy of ids that JSON encodes as [] instead of null when it is empty.
func nonNil(ids []string) []string { return append([]string{}, ids...) }

func summarize(o *options, r harness.Result, err error) summary {
	s := summary{
		Version: version(), Result: "clean", Findings: []finding{}, Accepted: nonNil(r.Accepted), Unmatched: []string{},
		Dismissed: nonNil(r.Dismissed), Unconfirmed: nonNil(r.Unconfirmed), Warnings: []string{},
		NotReached: []unreached{}, NotCheckable: notCheckable, Seed: o.seed, Schedules: r.Schedules, Runs: r.Runs,
	}
	for _, f := range r.Findings {
		s.Findings = append(s.Findings, describe(f))
	}
	for _, u := range r.NotReached {
		s.NotReached = append(s.NotReached, unreached(u))
	}
	for _, note := range r.Notes {
		s.Warnings = append(s.Warnings, inFlags(note))
	}
	switch {
	case err != nil:
		s.Error = inFlags(err.Error())
	case len(s.NotReached) > 0:
		s.Error = "the time ran out before all schedules were tried; raise --budget, or lower --schedules"
	case len(s.Unconfirmed) > 0:
		s.Error = "the replay of a suspected finding did not come to an end; raise --budget"
	default:
		s.tally = inFlags(report.Tally(r.Rules, r.Tally))
		s.Unmatched = nonNil(r.Unmatched)
	}
	switch {
	case len(s.Findings) > 0:
		s.Result = "findings"
	case s.Error != "":
		s.Result = "unchecked"
	}
	return s
}

func (s summary) exitCode() int {
	return map[string]int{"clean": exitClean, "findings": exitFindings, "unchecked": exitUnchecked}[s.Result]
}

// text returns the summary that is printed after the findings' reports.
func (s summary) text() string {
	var b strings.Builder
	list := func(heading string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&b, "%s:\n  %s\n", heading, strings.Join(lines, "\n  "))
		}
	}
	if s.Result == "clean" {
		fmt.Fprintf(&b, "Rules:\n%s", s.tally)
	}
	if s.Schedules == 0 {
		return b.String()
	}
	list("Not checked, since it takes package secrettest", s.NotCheckable)
	var phases []string
	for _, u := range s.NotReached {
		if u.Left > 0 {
			u.Phase += ", " + count(u.Left, "schedule")
		}
		phases = append(phases, u.Phase)
	}
	list("Not reached in the time", phases)
	list("Suspected, and not replayed to the end", s.Unconfirmed)
	list("Seen once, and not reproduced by a slower replay", s.Dismissed)
	list("Accepted", s.Accepted)
	list("Ignored, and never found; if the bug is fixed, remove the entry", s.Unmatched)
	var ids []string
	for _, f := range s.Findings {
		ids = append(ids, f.ID)
	}
	list("Findings; to accept one, put its ID into --ignore-file", ids)
	verdict := fmt.Sprintf("%s in %s and %s", count(len(ids), "finding"), count(s.Schedules, "schedule"), count(s.Runs, "run"))
	if s.Error != "" {
		verdict += ", INCOMPLETE"
	}
	fmt.Fprintf(&b, "secretcheck: %s; replay with --seed %d\n", verdict, s.Seed)
	return b.String()
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
