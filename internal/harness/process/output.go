package process

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/secretkit/secretkit/internal/harness/trace"
)

const (
	// maxOutput limits the output that one run keeps, in case the binary logs in a
	// loop.
	maxOutput = 16 << 20
	// tailLines is how much of the log an error shows.
	tailLines = 20
	// crashLines is how many lines from a panic onwards are searched for a stack
	// trace.
	crashLines = 60
)

// An output collects the stdout and stderr of one run's processes.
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
	// isError matches the error levels of zap, slog, logrus, klog and Python's
	// logging, and the name of an exception.
	isError = regexp.MustCompile(`\b(ERROR|FATAL|CRITICAL|SEVERE)\b|(?i:level"?\s*[=:]\s*"?(error|fatal))|^[EF]\d{4} |^[\w.]*(Error|Exception)\b`).MatchString
	// isTransient matches errors that resolve by themselves: conflicts and injected
	// faults.
	isTransient = regexp.MustCompile(`the object has been modified|by secrettest`).MatchString
	errorField  = regexp.MustCompile(`\berr(?:or)?"?\s*[=:]\s*"((?:[^"\\]|\\.)*)"`)
	colour      = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	isPortUsed  = regexp.MustCompile(`(?i)address already in use|EADDRINUSE`).MatchString
)

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	rest := o.partial + string(p)
	for {
		line, after, ended := strings.Cut(rest, "\n")
		if !ended && len(rest) < maxOutput {
			break
		}
		o.addLine(line)
		rest = after
	}
	o.partial = rest
	return len(p), nil
}

func (o *output) addLine(line string) {
	o.size += len(line)
	if o.size <= maxOutput {
		o.record.Add(trace.Text{Medium: trace.Log, Text: line})
		o.recent = append(o.recent, line)
	}
	o.tail = append(o.tail[max(0, len(o.tail)+1-tailLines):], line)
	o.portInUse = o.portInUse || isPortUsed(line)
	if len(o.crash) > 0 && len(o.crash) < crashLines || len(o.crash) == 0 && isCrash(line) {
		o.crash = append(o.crash, line)
	}
	line = colour.ReplaceAllString(line, "")
	if isError(line) && !isTransient(line) {
		o.failure = line
		if m := errorField.FindStringSubmatch(line); m != nil {
			o.failure = strings.ReplaceAll(m[1], `\"`, `"`)
		}
	}
}

// flush records the recent lines again as one text, because a secret value may span
// lines. If the process has ended, a last line without a newline is included.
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

// problems returns the last error logged since forget was called, and whether
// takePanic would return a panic.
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

// takePanic returns the first panic since it was last called, or nil.
func (o *output) takePanic() *trace.Panic {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := o.crash
	o.crash = nil
	if lines == nil {
		return nil
	}
	return parsePanic(lines)
}

func (o *output) lostPort() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.portInUse
}

// end formats the last lines of output, to be appended to an error message.
func (o *output) end() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := slices.Clone(o.tail)
	if o.partial != "" {
		lines = append(lines, o.partial)
	}
	return tail(lines)
}

// tail formats the last lines of a log, to be appended to an error message.
func tail(lines []string) string {
	if len(lines) == 0 {
		return "\nIt printed nothing."
	}
	return "\nThe end of its log:\n  " + strings.Join(lines[max(0, len(lines)-tailLines):], "\n  ")
}
