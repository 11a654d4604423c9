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

// A gate holds each reconcile that a manager starts until the schedule lets it
// run. The manager still decides which reconciles there are. But they run one at
// a time and in a fixed order, so that a schedule replays, and they wait where
// the operator holds none of its own locks.
type gate struct {
	stopped context.Context
	arrived chan struct{}

	mu          sync.Mutex
	reconcilers []reconcile.Reconciler
	waiting     map[Task]chan turn
	running     context.Context // ends with the latest reconcile; nil before the first
}

// A turn lets one reconcile run.
type turn struct {
	ctx  context.Context
	done chan Result
}

func newGate(stopped context.Context) *gate {
	return &gate{stopped: stopped, arrived: make(chan struct{}, 1), waiting: map[Task]chan turn{}}
}

// guard puts the gate in front of a controller's reconciler. controller-runtime
// keeps that in the exported field Do of an internal type, and has no hook for
// it. Any other runnable, and a controller with its own type of request, is left
// to run freely.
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
		// Before v0.25, a queue deadlocks if a worker asks for an item while it shuts down.
		<-ctx.Done()
		letEventsArrive()
		return reconcile.Result{}, nil
	case t := <-turns:
		// The wait must not count towards the controller's own timeout.
		out := g.call(valuesOf{t.ctx, context.WithoutCancel(ctx)}, task)
		t.done <- out
		// Events that the reconcile caused must find it still in the queue's hands,
		// or there would be one more reconcile on some runs than on others.
		letEventsArrive()
		if out.Panic != nil {
			return reconcile.Result{}, errors.New("the reconciler panics")
		}
		return out.Result, out.Err
	}
}

// valuesOf is a context with the values of another.
type valuesOf struct {
	context.Context
	values context.Context
}

func (c valuesOf) Value(key any) any { return c.values.Value(key) }

func (g *gate) call(ctx context.Context, task Task) Result {
	running, ended := context.WithTimeout(context.Background(), longestEventDelay)
	defer ended()
	g.mu.Lock()
	reconciler := g.reconcilers[task.Controller]
	g.running = running
	g.mu.Unlock()
	return Call(func() (reconcile.Result, error) { return reconciler.Reconcile(ctx, task.Request) })
}

// longestEventDelay lets a reconcile wait for what an event handler does.
const longestEventDelay = time.Second

// reconciling reports whether a reconcile runs, and no event handler does.
func (g *gate) reconciling() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running != nil && g.running.Err() == nil
}

// awaitReconcile returns once the reconcile that is running has ended.
func (g *gate) awaitReconcile() {
	g.mu.Lock()
	running := g.running
	g.mu.Unlock()
	if running != nil {
		<-running.Done()
	}
}

// letEventsArrive returns when informers and event handlers have nothing left to
// do: time in a bubble moves only once every goroutine is blocked.
func letEventsArrive() { time.Sleep(time.Microsecond) }

// tasks returns the reconciles that wait, in a fixed order.
func (g *gate) tasks() []Task {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.SortedFunc(maps.Keys(g.waiting), Task.Compare)
}

// release takes a reconcile off the waiting list, or returns nil.
func (g *gate) release(task Task) chan<- turn {
	g.mu.Lock()
	defer g.mu.Unlock()
	turns := g.waiting[task]
	delete(g.waiting, task)
	return turns
}
