package process

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/loopback"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Options are what the drivers of many runs share.
type Options struct {
	// Ctx ends the runs that are under way.
	Ctx     context.Context
	Command Command
	Pace    *Pace
	// Patience is the least silence that is taken for rest. With any, a run also
	// waits twice as long as Pace asks for.
	Patience time.Duration
	// Strict makes it an error if the process ends by itself. Otherwise that is a panic.
	Strict bool
}

// NewDriver is an execute.Subject's Driver.
func (o Options) NewDriver(w driver.World, owners []state.ID, _ bool) driver.Driver {
	return &processDriver{
		Options: o, world: w, api: w.Cluster.Config().Transport, output: &output{record: w.Record},
		namespace: cmp.Or(owners[0].Namespace, metav1.NamespaceDefault), activity: newActivity(),
	}
}

type processDriver struct {
	Options
	world     driver.World
	api       http.RoundTripper
	output    *output
	namespace string

	running  *instance // nil until its first round
	activity activity
	last     change
	read     trace.Mark // how far the record has been followed
	// due says that something has happened which calls for a round.
	due      bool
	faulty   bool   // the run has had a fault or a lagging cache
	reported string // the logged error that the last round ended with
}

// An instance is one start of the operator.
type instance struct {
	*child
	gate   *gate
	close  context.CancelFunc // ends its server
	next   *request           // taken from the gate, and not yet served
	passed int32              // gate.distinct, when it was last looked at
	served bool
}

// Start leaves the launch to the first round. The process would otherwise fill
// its cache before the steps that a schedule puts ahead of any reconcile.
func (d *processDriver) Start() error {
	d.due = true
	return nil
}

func (d *processDriver) launch() error {
	g, err := newGate(d.world.Cluster)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	kubeconfig, err := loopback.Serve(ctx, g, d.namespace)
	var c *child
	if err == nil {
		c, err = startChild(d.Command, kubeconfig, d.output)
	}
	if err != nil {
		cancel()
		return fmt.Errorf("starting the command: %w", err)
	}
	d.running, d.last = &instance{child: c, gate: g, close: cancel}, change{}
	d.renew()
	return nil
}

// Stop kills the process.
func (d *processDriver) Stop() error {
	p := d.running
	if p == nil {
		return nil
	}
	d.running = nil
	err := p.kill()
	p.close()
	d.output.flush(true)
	return err
}

// Env has no client.
func (d *processDriver) Env() driver.Env { return driver.Env{World: d.world} }

// Pass cannot move the clock of another process. A restart makes it look again.
func (d *processDriver) Pass(time.Duration) bool { return false }

// Tasks returns one if the operator may have something to do.
func (d *processDriver) Tasks() []driver.Task {
	if d.follow(); d.due {
		return []driver.Task{{}}
	}
	return d.Queued(0)
}

// Queued returns a task if the operator does something new. With any patience at
// all, it waits until that happens or the operator is at rest.
func (d *processDriver) Queued(patience time.Duration) []driver.Task {
	if d.running == nil {
		return []driver.Task{{}}
	}
	if patience > 0 {
		patience = d.patience()
	}
	for {
		r, err := d.await(patience)
		if err != nil || d.running.hasEnded() || d.hasNewProblem() || r != nil && !d.activity.requests[r.key()] {
			return []driver.Task{{}}
		}
		if r != nil && d.serve(context.Background(), r) {
			d.due = true
			return []driver.Task{{}}
		}
		if r == nil || d.activity.silent >= patience {
			break
		}
	}
	if patience > 0 {
		d.learn(0)
		d.last = change{}
	}
	return nil
}

// patience returns the silence that is now taken for rest.
func (d *processDriver) patience() time.Duration {
	if d.Patience == 0 {
		return d.hasty()
	}
	return max(d.Patience, 2*d.hasty())
}

func (d *processDriver) hasty() time.Duration {
	return d.Pace.hasty(d.last, func(id state.ID) bool { return d.world.Cluster.Get(id) != nil })
}

// Run serves one round. If ctx ends, the process is killed before it has its answer.
func (d *processDriver) Run(ctx context.Context, _ driver.Task) (driver.Result, error) {
	if d.running == nil {
		if err := d.launch(); err != nil {
			return driver.Result{}, err
		}
	}
	p := d.running
	d.follow()
	d.due = false
	defer d.output.flush(false)
	written := map[state.ID]bool{}
	for {
		r, err := d.await(d.longestGap())
		switch {
		case err != nil:
			return driver.Result{}, err
		case p.hasEnded():
			return d.exited()
		case !p.gate.connected.Load():
			return driver.Result{}, fmt.Errorf("the command made no request to the cluster in %v. It has to read $KUBECONFIG or ~/.kube/config.%s",
				d.longestGap(), d.output.end())
		case r == nil, r.Write && r.Subresource != "status" && written[r.ID]:
			return d.result(), nil
		}
		mark := d.world.Record.Mark()
		changed := d.serve(ctx, r)
		if ctx.Err() != nil {
			return driver.Result{}, d.Stop()
		}
		struck := len(trace.Since[trace.Struck](d.world.Record, mark)) > 0
		if changed || struck && r.Write {
			written[r.ID] = true
		}
		if d.activity.silent >= lull {
			return d.result(), nil
		}
	}
}

// longestGap returns the silence that ends a round.
func (d *processDriver) longestGap() time.Duration {
	switch p := d.running; {
	case !p.gate.connected.Load():
		return 2 * max(d.Pace.Settle, d.hasty())
	case !p.served:
		return d.hasty()
	}
	return lull
}

// await returns the next request, or nil if the process ends or the silence has
// lasted that long. The request stays the next until it is served.
func (d *processDriver) await(silence time.Duration) (*request, error) {
	p := d.running
	d.follow()
	connected := p.gate.connected.Load()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for p.next == nil {
		select {
		case p.next = <-p.gate.waiting:
			continue
		default:
		}
		if passed := p.gate.distinct.Load(); passed != p.passed {
			p.passed, d.activity.silent = passed, 0
		}
		if !connected && p.gate.connected.Load() { // Its start is no pause.
			connected, silence, d.activity = true, min(silence, d.longestGap()), newActivity()
		}
		if d.activity.silent >= silence {
			break
		}
		// A tick that comes late still counts as one: this process was not running either.
		select {
		case p.next = <-p.gate.waiting:
		case <-p.ended:
			return nil, nil
		case <-d.Ctx.Done():
			return nil, context.Cause(d.Ctx)
		case <-ticker.C:
			if p.gate.passing.Load() > 0 || p.busy() {
				d.activity.wait(tick / busyShare)
			} else {
				d.activity.wait(tick)
			}
		}
	}
	// One that polls without a pause would never see a tick.
	d.activity.wait(tick / busyShare)
	return p.next, context.Cause(d.Ctx)
}

// serve passes a request on, and reports whether it changed more than a status.
func (d *processDriver) serve(ctx context.Context, r *request) (changed bool) {
	p := d.running
	p.next, p.served = nil, true
	d.activity.request(r.key())
	response, err := d.api.RoundTrip(r.http) //nolint:bodyclose // It goes to the caller.
	changed = d.follow()
	if ctx.Err() == nil {
		r.answer <- answer{response, err}
	}
	return changed
}

// follow takes in what has been recorded since it was last called, and reports
// whether the operator has changed more than a status.
func (d *processDriver) follow() (changed bool) {
	facts := trace.Since[trace.Fact](d.world.Record, d.read)
	d.read += trace.Mark(len(facts))
	for _, fact := range facts {
		switch f := fact.(type) {
		case trace.Write:
			switch {
			case !f.ByOperator:
				d.due = true
				d.renew()
			case !f.StatusOnly():
				changed = true
				d.learn(d.activity.longest)
				d.last = change{f.ID, f.Created}
				d.renew()
			case d.activity.status(f):
				d.learn(d.activity.longest)
			}
		case trace.Lag:
			d.due, d.faulty = true, true
			d.renew()
		case trace.Struck:
			d.faulty = true
			d.renew()
		case trace.Failed:
			if f.Reason == string(metav1.StatusReasonInvalid) {
				d.activity.refusal(f)
			}
		}
	}
	return changed
}

func (d *processDriver) learn(pause time.Duration) {
	if !d.faulty {
		d.Pace.learn(d.last, pause)
	}
}

// renew follows a change, after which the operator may do everything again.
func (d *processDriver) renew() {
	d.activity = newActivity()
	d.output.forget()
}
