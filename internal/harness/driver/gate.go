package driver

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A gate blocks each reconcile that a manager starts until the schedule lets it run.
// The manager still decides what to enqueue, but reconciles run one at a time and in
// a fixed order, so a schedule can be replayed. A reconcile waits before it enters
// the operator's code, so it holds none of the operator's locks.
type gate struct {
	stopped context.Context
	arrived chan struct{}
	// delivering is a lock for admitEvent. A wait for a mutex would stop simulated time.
	delivering chan struct{}

	mu          sync.Mutex
	reconcilers []reconcile.Reconciler
	waiting     map[Task]chan turn
	running     context.Context // done when the latest reconcile ends
}

// A turn lets one reconcile run.
type turn struct {
	ctx  context.Context
	done chan Result
}

func newGate(stopped context.Context) *gate {
	ended, end := context.WithCancel(stopped)
	end()
	return &gate{stopped: stopped, running: ended, arrived: make(chan struct{}, 1), delivering: make(chan struct{}, 1), waiting: map[Task]chan turn{}}
}

// guard wraps a controller's reconciler with the gate. controller-runtime has no hook
// for this, so guard replaces the exported field Do of its internal controller type.
// Other runnables, and controllers with a custom request type, run without a gate.
func (g *gate) guard(runnable manager.Runnable) {
	value := reflect.Indirect(reflect.ValueOf(runnable))
	if value.Kind() != reflect.Struct {
		return
	}
	field := value.FieldByName("Do")
	if !field.CanSet() || field.Type() != reflect.TypeFor[reconcile.Reconciler]() || field.IsNil() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	controller := len(g.reconcilers)
	g.reconcilers = append(g.reconcilers, field.Interface().(reconcile.Reconciler))
	field.Set(reflect.ValueOf(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		return g.enter(ctx, Task{controller, request})
	})))
}

func (g *gate) enter(ctx context.Context, task Task) (reconcile.Result, error) {
	turns := make(chan turn, 1)
	g.mu.Lock()
	g.waiting[task] = turns
	g.mu.Unlock()
	select {
	case g.arrived <- struct{}{}:
	default:
	}
	select {
	case <-g.stopped.Done():
		// Before controller-runtime v0.25, a queue deadlocks if a worker asks for an
		// item while the queue shuts down.
		<-ctx.Done()
		letEventsArrive()
		return reconcile.Result{}, nil
	case t := <-turns:
		// The wait must not count towards the controller's own timeout.
		out := g.call(valuesOf{t.ctx, context.WithoutCancel(ctx)}, task)
		t.done <- out
		// Deliver the events that the reconcile caused while the queue still marks
		// its item as in progress. Otherwise some runs would have one more reconcile
		// than others.
		letEventsArrive()
		if out.Panic != nil {
			return reconcile.Result{}, errors.New("the reconciler panics")
		}
		return out.Result, out.Err
	}
}

// valuesOf is a context that takes its values from another context.
type valuesOf struct {
	context.Context
	values context.Context
}

func (c valuesOf) Value(key any) any { return c.values.Value(key) }

func (g *gate) call(ctx context.Context, task Task) Result {
	running, ended := context.WithTimeout(context.Background(), maxEventDelay)
	defer ended()
	g.mu.Lock()
	reconciler := g.reconcilers[task.Controller]
	g.running = running
	g.mu.Unlock()
	return Call(func() (reconcile.Result, error) { return reconciler.Reconcile(ctx, task.Request) })
}

// maxEventDelay limits how long a reconcile blocks event handlers, because the
// reconcile may be waiting for one of them.
const maxEventDelay = time.Second

// latest returns a context that is done when the latest reconcile ends, or after maxEventDelay.
func (g *gate) latest() context.Context {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running
}

// reconciling reports whether a reconcile is running and event handlers are blocked.
func (g *gate) reconciling() bool { return g.latest().Err() == nil }

// admitEvent blocks an event handler until no reconcile runs, and gives it an instant of
// its own. Otherwise a worker could take an item before or after the second of two
// simultaneous events, and some runs would have one more reconcile than others.
func (g *gate) admitEvent() {
	for {
		<-g.latest().Done()
		g.delivering <- struct{}{}
		time.Sleep(time.Nanosecond)
		<-g.delivering
		if !g.reconciling() {
			return
		}
	}
}

// letEventsArrive returns once informers and event handlers are idle. It relies on
// time in a bubble advancing only when every goroutine is blocked.
func letEventsArrive() { time.Sleep(time.Microsecond) }

// tasks returns the reconciles that wait, in a fixed order.
func (g *gate) tasks() []Task {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(maps.Keys(g.waiting), Task.Compare)
}

// release removes a reconcile from the waiting list and returns its channel, or nil
// if it is not waiting.
func (g *gate) release(task Task) chan<- turn {
	g.mu.Lock()
	defer g.mu.Unlock()
	turns := g.waiting[task]
	delete(g.waiting, task)
	return turns
}
