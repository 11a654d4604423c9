package process

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/secretkit/secretkit/internal/harness/trace"
)

const (
	// mostOutput bounds what one run keeps of a program that logs in a loop.
	mostOutput = 16 << 20
	// tailLines is how much of the log an error shows.
	tailLines = 20
	// crashLines is how far a stack is looked for.
	crashLines = 60
)

// An output takes the standard output and error of one run's processes.
type output struct {
	record *trace.Recorder

	mu        sync.Mutex
	size      int
	partial   string   // the line that has not ended
	recent    []string // the lines since the last flush
	tail      []string
	failure   string   // the last error that was logged
	crash     []string // the lines from a panic on
	portInUse bool
}

var (
	// The level of zap, slog, logrus, klog and Python's logging, or the name of an exception.
	isError = regexp.MustCompile(`\b(ERROR|FATAL|CRITICAL|SEVERE)\b|(?i:level"?\s*[=:]\s*"?(error|fatal))|^[EF]\d{4} |^[\w.]*(Error|Exception)\b`).MatchString
	// These pass by themselves: a conflict, and the faults of a schedule.
	isPassing  = regexp.MustCompile(`the object has been modified|by secrettest`).MatchString
	errorField = regexp.MustCompile(`\berr(?:or)?"?\s*[=:]\s*"((?:[^"\\]|\\.)*)"`)
	isPortUsed = regexp.MustCompile(`(?i)address already in use|EADDRINUSE`).MatchString
)

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	rest := o.partial + string(p)
	for {
		line, after, ended := strings.Cut(rest, "\n")
		if !ended && len(rest) < mostOutput {
			break
		}
		o.addLine(line)
		rest = after
	}
	o.partial = rest
	return len(p), nil
}

func (o *output) addLine(line string) {
	if o.size += len(line); o.size <= mostOutput {
		o.record.Add(trace.Text{Medium: trace.Log, Text: line})
		o.recent = append(o.recent, line)
	}
	o.tail = append(o.tail[max(0, len(o.tail)+1-tailLines):], line)
	o.portInUse = o.portInUse || isPortUsed(line)
	if len(o.crash) > 0 && len(o.crash) < crashLines || len(o.crash) == 0 && isCrash(line) {
		o.crash = append(o.crash, line)
	}
	if isError(line) && !isPassing(line) {
		o.failure = line
		if m := errorField.FindStringSubmatch(line); m != nil {
			o.failure = strings.ReplaceAll(m[1], `\"`, `"`)
		}
	}
}

// flush records the recent lines once more as one text, since a value may span
// lines. Once the process has ended, its last line needs no newline.
func (o *output) flush(ended bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if ended && o.partial != "" {
		o.addLine(o.partial)
		o.partial = ""
	}
	if len(o.recent) > 1 {
		o.record.Add(trace.Text{Medium: trace.Log, Text: strings.Join(o.recent, "\n") + "\n"})
	}
	o.recent = nil
}

// problems returns the last error since forget was called, and whether a panic is yet to be taken.
func (o *output) problems() (failure string, panicked bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failure, o.crash != nil
}

func (o *output) forget() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failure = ""
}

// takePanic returns the first since it was last called, or nil.
func (o *output) takePanic() *trace.Panic {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := o.crash
	if o.crash = nil; lines == nil {
		return nil
	}
	return parsePanic(lines)
}

func (o *output) lostPort() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.portInUse
}

// end returns the last lines, as the end of an error.
func (o *output) end() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := slices.Clone(o.tail)
	if o.partial != "" {
		lines = append(lines, o.partial)
	}
	return tail(lines)
}

// tail returns the last lines of a log, as the end of an error.
func tail(lines []string) string {
	if len(lines) == 0 {
		return "\nIt printed nothing."
	}
	return "\nThe end of its log:\n  " + strings.Join(lines[max(0, len(lines)-tailLines):], "\n  ")
}
