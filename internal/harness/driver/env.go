package driver

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A World holds what all instances of the operator in one run share.
type World struct {
	Cluster *cluster.Cluster
	Clock   *Clock
	Record  *trace.Recorder
	Log     logr.Logger
}

// An Env holds what one instance of the operator is given.
type Env struct {
	World
	Client client.Client
	Live   client.Reader
}

// A Clock is the time of a schedule. Inside a synctest bubble it advances by
// sleeping, and outside by adding an offset to the real time.
type Clock struct {
	Real bool
	// Shared means that another process reads the same real clock, so it can only
	// advance by waiting.
	Shared bool
	offset atomic.Int64
}

// Now returns the time of the schedule.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// Since returns how much of that time has passed since t.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Advance moves the clock forward by d. A shared clock ignores d, and waits until the
// next whole second.
func (c *Clock) Advance(d time.Duration) {
	switch {
	case c.Shared:
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	case c.Real:
		c.offset.Add(int64(d))
	default:
		time.Sleep(d)
	}
}

// logLevel includes debug logs, because users enable those in production too. At the
// next level, client-go itself logs the body of each request.
const logLevel = 7

// Logger returns a logger that writes to the trace.
func Logger(record *trace.Recorder) logr.Logger {
	return funcr.New(func(name, line string) { record.Add(logText(name, line)) }, funcr.Options{Verbosity: logLevel})
}

func logText(name, line string) trace.Text {
	medium := trace.Log
	// A manager also logs each event and each reconcile error.
	if name == "events" {
		medium = trace.Event
	} else if strings.HasPrefix(line, `"msg"="Reconciler error"`) {
		medium = trace.Error
	}
	return trace.Text{Medium: medium, Text: name + line}
}

// A Recorder is an events.k8s.io event recorder that writes to the trace.
type Recorder struct{ Record *trace.Recorder }

// Eventf records the event's text.
func (r Recorder) Eventf(_, _ runtime.Object, kind, reason, action, note string, args ...any) {
	LegacyRecorder(r).Event(nil, kind, reason, action+" "+fmt.Sprintf(note, args...))
}

// AnnotatedEventf records the event's text and annotations. It lets a reconciler
// type-assert a Recorder to the type that a manager returns.
func (r Recorder) AnnotatedEventf(_, _ runtime.Object, annotations map[string]string, kind, reason, action, note string, args ...any) {
	r.Eventf(nil, nil, kind, reason, action, "%s %v", fmt.Sprintf(note, args...), annotations)
}

// A LegacyRecorder is a core/v1 event recorder that writes to the trace.
type LegacyRecorder struct{ Record *trace.Recorder }

// Event records the event's text.
func (r LegacyRecorder) Event(_ runtime.Object, kind, reason, message string) {
	r.Record.Add(trace.NewEvent(kind, reason, message))
}

// Eventf records the event's text.
func (r LegacyRecorder) Eventf(obj runtime.Object, kind, reason, format string, args ...any) {
	r.Event(obj, kind, reason, fmt.Sprintf(format, args...))
}

// AnnotatedEventf records the event's text and annotations.
func (r LegacyRecorder) AnnotatedEventf(obj runtime.Object, annotations map[string]string, kind, reason, format string, args ...any) {
	r.Event(obj, kind, reason, fmt.Sprint(fmt.Sprintf(format, args...), " ", annotations))
}
