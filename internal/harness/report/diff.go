package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const mostFields, mostLines = 6, 8

// diff formats the differences. For a multi-line value it shows only the lines that differ.
func diff(all []state.Difference, values *trace.Values) string {
	var b strings.Builder
	var seen []string // the Secret lines masked so far
	for _, d := range all[:min(len(all), mostFields)] {
		fmt.Fprintf(&b, "  %s\n", values.Scrub(d.String()))
		show := func(line string) string { return fmt.Sprintf("%q", clip(line, longestLine)) }
		key, secret := d.DataKey()
		if secret && guess.ConfidentialKey(key) { // Treat it as one value, even if it contains line breaks.
			d.A = strings.ReplaceAll(d.A, "\n", "\x00")
			d.B = strings.ReplaceAll(d.B, "\n", "\x00")
		}
		if secret {
			show = func(line string) string { return maskLine(line, settingName(line, d, values), &seen) }
		} else {
			d.A = values.Scrub(d.A)
			d.B = values.Scrub(d.B)
		}
		before, after, moved := changedLines(d)
		for side, lines := range [][]string{before, after} {
			for _, line := range lines[:min(len(lines), mostLines)] {
				fmt.Fprintf(&b, "  %c   %s\n", "-+"[side], show(line))
			}
			if len(lines) > mostLines {
				fmt.Fprintf(&b, "  %c   and %d more lines\n", "-+"[side], len(lines)-mostLines)
			}
		}
		if moved {
			b.WriteString("      (the same lines, in another order or number)\n")
		}
	}
	if len(all) > mostFields {
		fmt.Fprintf(&b, "  and %d more fields\n", len(all)-mostFields)
	}
	return b.String()
}

// changedLines returns the lines that only one side has. If there are none, it returns the
// lines between the common prefix and the common suffix of the two sides.
func changedLines(d state.Difference) (before, after []string, moved bool) {
	before, after = d.Lines()
	if len(before)+len(after) > 0 {
		return before, after, false
	}
	if d.InA {
		before = strings.Split(d.A, "\n")
	}
	if d.InB {
		after = strings.Split(d.B, "\n")
	}
	if !d.InA || !d.InB {
		return before, after, false
	}
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before = before[1:]
		after = after[1:]
	}
	for len(before) > 0 && len(after) > 0 && before[len(before)-1] == after[len(after)-1] {
		before = before[:len(before)-1]
		after = after[:len(after)-1]
	}
	return slices.Compact(before), slices.Compact(after), true
}

// maskLine replaces a line of a Secret's value with name and a number. Equal lines get
// equal numbers, so that the reader can see when a line has moved.
func maskLine(line, name string, seen *[]string) string {
	if line == "" {
		return `""`
	}
	if state.IsMask(line) {
		return line
	}
	if !slices.Contains(*seen, line) {
		*seen = append(*seen, line)
	}
	return fmt.Sprintf("%s‹value %d›", name, slices.Index(*seen, line)+1)
}

// settingName returns the start of a line such as "NAME = value", but only if that start is
// certainly not part of a secret value. A password can contain "=" and line breaks, and a
// list of tokens can have a token before a colon.
func settingName(line string, d state.Difference, values *trace.Values) string {
	start := state.SettingName(line)
	name := strings.Trim(start, "\"'=: \t")
	inFile := func(text string) bool {
		lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
		return len(lines) > 1 && slices.Contains(lines, line) && !strings.Contains(text, "-----BEGIN ")
	}
	familiar := len(name) < trace.ShortestValue || strings.Contains(name, "_") || strings.HasSuffix(start, " =") ||
		strings.Contains(d.A, start) && strings.Contains(d.B, start)
	inValue := slices.ContainsFunc(values.All, func(v *trace.Value) bool {
		key, _ := v.DataKey()
		return guess.ConfidentialKey(key) && strings.Contains(v.Text, strings.TrimSpace(start))
	})
	if !guess.Identifier(name) || !familiar || inValue || !inFile(d.A) && !inFile(d.B) || strings.Trim(line[len(start):], "=\r") == "" {
		return ""
	}
	return values.Scrub(start)
}
