// Package report formats findings as text. Its output never contains a Secret's value.
package report

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const (
	longestLine = 400
	// A step with more than fewEvents events shows only the relevant ones.
	fewEvents = 4
)

// Note formats a note in three lines.
func Note(f rule.Finding) string {
	return fmt.Sprintf("%s\n  %s\n  It is only a note (%s): %s", f.ID(), clip(f.Trace.Values().Scrub(f.What), longestLine), f.Note.Name, f.Note.Reason)
}

// Finding formats a finding as a bug report: the rule, the steps, the difference, the line of
// code and the usual cause. The report may refer to package option.
func Finding(f rule.Finding) string {
	values := f.Trace.Values()
	var b strings.Builder
	fmt.Fprintf(&b, "the rule %q is broken: %s\n", f.Rule, clip(values.Scrub(f.What), 4*longestLine))
	for _, other := range f.Also {
		fmt.Fprintf(&b, "  and the same for %s\n", strings.TrimSuffix(values.Scrub(other.Place.String())+", at "+position(other.Site()), ", at "))
	}
	b.WriteString("\nSteps:\n")
	for i, line := range f.Trace.LinesUpTo(f.At) {
		fmt.Fprintf(&b, "  %d. %s", i+1, clip(values.Scrub(line.Text), longestLine))
		if shown := events(f, line); shown != "" {
			fmt.Fprintf(&b, ": %s", clip(values.Scrub(shown), 2*longestLine))
		}
		b.WriteString("\n")
	}
	if f.Quote != "" {
		fmt.Fprintf(&b, "\nThe text, values masked:\n  %s\n", excerpt(values.Scrub(f.Quote)))
	}
	if len(f.Diff) > 0 {
		fmt.Fprintf(&b, "\nDiff (-%s +%s), values masked:\n%s", f.Sides[0], f.Sides[1], diff(f.Diff, values))
	}
	if err := values.Scrub(f.LastError()); f.Quote == "" && !strings.Contains(values.Scrub(f.What), err) {
		fmt.Fprintf(&b, "\nLast error of a reconcile:\n  %s\n", clip(err, 4*longestLine))
	}
	if site := f.Site(); len(site) > 0 {
		fmt.Fprintf(&b, "\nLast written at:\n  %s\n", position(site))
	}
	if f.Panic != nil && len(f.Panic.Stack) > 0 {
		fmt.Fprintf(&b, "\nStack:\n%s\n", f.Panic.Stack)
	}
	if f.Advice != "" {
		fmt.Fprintf(&b, "\nUsual cause: %s\n", f.Advice)
	}
	if f.Note != nil {
		fmt.Fprintf(&b, "\nBy default this is only a note: %s\n", f.Note.Reason)
	}
	return b.String()
}

// position formats the file and line of each frame, relative to the test's directory.
func position(site trace.Stack) string {
	dir, _ := os.Getwd() // Without it, the paths stay whole.
	var frames []string
	for _, frame := range site {
		frames = append(frames, fmt.Sprintf("%s:%d", strings.TrimPrefix(frame.File, dir+"/"), frame.Line))
	}
	return strings.Join(frames, ", called at ")
}

var (
	// Events describe a fault with a word in capitals.
	isFault  = regexp.MustCompile(`\b(FAILS|LOST|CRASHES|PANICS|TAKES|CHANGES|CREATES)\b`).MatchString
	objectIn = regexp.MustCompile(`[A-Z]\w+ [-.:/\w]+`).FindString
)

// events formats the distinct events of a step. If there are many, it keeps only the faults
// and the events about an object that the finding names.
func events(f rule.Finding, line trace.Line) string {
	var distinct []string
	times := map[string]int{}
	for _, event := range line.Events {
		times[event]++
		if times[event] == 1 {
			distinct = append(distinct, event)
		}
	}
	named := f.What + " "
	for _, d := range f.Diff {
		named += d.ID.String() + " "
	}
	shown := distinct
	if len(distinct) > fewEvents {
		shown = slices.DeleteFunc(slices.Clone(distinct), func(event string) bool {
			object := objectIn(event)
			return !isFault(event) && (object == "" || strings.Contains(event, "dry-run") || !strings.Contains(named, object+" "))
		})
	}
	var parts []string
	for _, event := range shown {
		if times[event] > 1 {
			event = fmt.Sprintf("%s (%d times)", event, times[event])
		}
		parts = append(parts, event)
	}
	if len(shown) > 0 && len(shown) < len(distinct) {
		parts = append(parts, "...")
	}
	return strings.Join(parts, "; ")
}

// excerpt returns the part of text around its first mask.
func excerpt(text string) string {
	before, after, _ := strings.Cut(text, "‹")
	if chars := []rune(before); len(chars) > longestLine/2 {
		before = string(chars[:longestLine/4]) + "..." + string(chars[len(chars)-longestLine/4:])
	}
	return before + clip("‹"+after, longestLine/2)
}

var filler = regexp.MustCompile(schedule.Filler + "n+")

// clip shortens text to about limit characters, and the long names in it to a few.
func clip(text string, limit int) string {
	text = filler.ReplaceAllString(text, "nnn...n")
	if chars := []rune(text); len(chars) > limit {
		return string(chars[:limit]) + "..."
	}
	return text
}
