package rotation

import (
	"context"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// A Window is a maintenance window. Set it on [policy.Triggers], pki.CA or pki.Issuer, and it holds
// each step that would roll pods. It is also a [Gate]. The zero Window is always open.
//
// A Window never lets a certificate expire. It holds a step for at most half of the time that the
// certificate has left, and otherwise not at all.
type Window struct {
	schedule cron.Schedule // of readings of the wall clock
	zone     *time.Location
	length   time.Duration
}

var (
	_ policy.Window = Window{}
	_ Gate          = Window{}
)

// NewWindow returns a window that opens on a cron schedule of five fields, such as "0 2 * * SUN",
// and stays open for length. zone is a name such as "Europe/Berlin", and empty means UTC. For an
// empty schedule, it returns the zero Window.
//
// length is elapsed time, whatever the clocks do. If they skip the time of opening, the window
// opens as they are set forward. If they repeat it, the window opens once.
func NewWindow(schedule string, length time.Duration, zone string) (Window, error) {
	schedule, zone = strings.TrimSpace(schedule), strings.TrimSpace(zone)
	if schedule == "" {
		return Window{}, nil
	}
	location, err := time.LoadLocation(zone)
	if err != nil || zone == "Local" {
		return Window{}, fault.Invalid.Errorf("the window's time zone %.70q is unknown; use a name such as Europe/Berlin, and import time/tzdata if the image has no time zones", zone)
	}
	if length < time.Minute {
		return Window{}, fault.Invalid.Errorf("the window lasts %s, and has to last at least a minute", length)
	}
	if strings.Contains(schedule, "=") || strings.HasPrefix(schedule, "@every") {
		return Window{}, fault.Invalid.Errorf("the window's schedule %.100q has to be five fields with no time zone, such as \"0 2 * * SUN\"", schedule)
	}
	parsed, err := parser.Parse("CRON_TZ=UTC " + schedule)
	if err != nil {
		return Window{}, fault.Invalid.Errorf("the window's schedule %.100q: %.200s", schedule, err.Error())
	}
	if parsed.Next(time.Now()).IsZero() {
		return Window{}, fault.Invalid.Errorf("the window's schedule %.100q never comes", schedule)
	}
	return Window{parsed, location, length}, nil
}

var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom)

// Opens returns now if the window is open, and otherwise the time at which it next opens.
func (w Window) Opens(now time.Time) time.Time {
	if w.schedule == nil {
		return now
	}
	// The schedule runs in UTC, where no time is skipped or repeated, since in other zones it misses
	// some openings around a change of the clocks.
	const longestChange = 3 * time.Hour
	for reading := wallClock(now.Add(-w.length), w.zone).Add(-longestChange); ; {
		if reading = w.schedule.Next(reading); reading.IsZero() {
			return now
		}
		switch opens := instantOf(reading, w.zone); {
		case opens.After(now):
			return opens.In(now.Location())
		case opens.Add(w.length).After(now):
			return now
		}
	}
}

// wallClock returns what the clocks of a zone read at t, as a time in UTC.
func wallClock(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// instantOf returns when the clocks of a zone show a reading, or jump over it.
func instantOf(reading time.Time, zone *time.Location) time.Time {
	t := time.Date(reading.Year(), reading.Month(), reading.Day(), reading.Hour(), reading.Minute(), 0, 0, zone)
	start, end := t.ZoneBounds()
	switch wallClock(t, zone).Compare(reading) {
	case -1:
		return end
	case 1:
		return start
	}
	return t
}

func (Window) validate() error { return nil }

func (w Window) ask(ctx context.Context, s *stage) (hold, error) { return windowGate{w}.ask(ctx, s) }

// A windowGate is for any implementation of a window.
type windowGate struct{ policy.Window }

func (windowGate) validate() error { return nil }

func (g windowGate) ask(_ context.Context, s *stage) (hold, error) {
	opens := g.Opens(s.now)
	if expires := s.When.Expires; expires != nil {
		for _, values := range s.values.toLast(s.Stage) {
			if !staging.CanWait(s.now, opens, expires(values)) {
				opens = s.now
			}
		}
	}
	return s.holdUntil(opens, windowOpensAt(opens)), nil
}

func windowOpensAt(t time.Time) string {
	return fmt.Sprintf("the maintenance window opens at %s", t.UTC().Format(time.RFC3339))
}
