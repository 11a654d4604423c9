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

// A World is what every process of one run shares.
type World struct {
	Cluster *cluster.Cluster
	Clock   *Clock
	Record  *trace.Recorder
	Log     logr.Logger
}

// An Env is what one process is given.
type Env struct {
	World
	Client client.Client
	Live   client.Reader
}

// A Clock moves by sleeping inside a synctest bubble, and by an offset outside.
type Clock struct {
	Real bool
	// Shared says that another process reads it. It can then only be waited for.
	Shared bool
	offset atomic.Int64
}

// Now returns the time of the schedule.
func (c *Clock) Now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())) }

// Since returns how much of that time has passed since t.
func (c *Clock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// Advance lets time pass. On a shared clock, that is until the next whole second.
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

// logLevel takes in debug logs, since those get switched on in production too. One
// level up, client-go itself logs the body of each request.
const logLevel = 7

// Logger returns a logger that writes into the record.
func Logger(record *trace.Recorder) logr.Logger {
	return funcr.New(func(prefix, args string) {
		medium := trace.Log
		// A manager repeats each event and each error in its log.
		if prefix == "events" {
			medium = trace.Event
		} else if strings.HasPrefix(args, `"msg"="Reconciler error"`) {
			medium = trace.Error
		}
		record.Add(trace.Text{Medium: medium, Text: prefix + args})
	}, funcr.Options{Verbosity: logLevel})
}

// A Recorder stands for the recorder of the events.k8s.io API.
type Recorder struct{ Record *trace.Recorder }

// Eventf records the event's text.
func (r Recorder) Eventf(_, _ runtime.Object, kind, reason, action, note string, args ...any) {
	LegacyRecorder(r).Event(nil, kind, reason, action+" "+fmt.Sprintf(note, args...))
}

// AnnotatedEventf lets a reconciler assert a Recorder to the type that a manager returns.
func (r Recorder) AnnotatedEventf(_, _ runtime.Object, annotations map[string]string, kind, reason, action, note string, args ...any) {
	r.Eventf(nil, nil, kind, reason, action, "%s %v", fmt.Sprintf(note, args...), annotations)
}

// A LegacyRecorder stands for the recorder of the core API.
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
