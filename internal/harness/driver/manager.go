package driver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/secretkit/secretkit/internal/harness/state"
)

const (
	// longestIdle is how long a running manager may be left to its timers, which
	// cost real time. Longer waits are jumped with the manager stopped.
	longestIdle = 2 * time.Hour
	// startPatience is how long a manager gets to fill its cache.
	startPatience = 15 * time.Second
	// A reconcile that takes longer than longestReconcile is cancelled.
	longestReconcile = 10 * time.Minute
	// In real time there is no telling when all events have arrived. They get realDelay.
	realDelay = 150 * time.Millisecond
)

// A Manager drives a whole operator under a real controller-runtime manager.
type Manager struct {
	World   World
	Scheme  *runtime.Scheme
	Setup   func(manager.Manager) error
	Options func(*manager.Options) // may be nil
	Owners  []state.ID

	process *process
}

// A process is one manager, from its start to its end.
type process struct {
	env  Env
	gate *gate
	stop context.CancelFunc
	done chan error
	// In real time, a requeue's timer does not follow the schedule's clock. These
	// say when each is due.
	requeues map[Task]time.Time
}

// Start returns once the manager runs, and its first reconciles wait.
func (d *Manager) Start() error {
	ctx, stop := context.WithCancel(context.Background())
	p := &process{gate: newGate(ctx), stop: stop, done: make(chan error, 1), requeues: map[Task]time.Time{}}
	mgr, err := d.build(p)
	if err != nil {
		stop()
		return err
	}
	d.process = p
	go func() { p.done <- mgr.Start(ctx) }()
	select {
	case <-mgr.Elected():
	case err := <-p.done:
		p.done <- fmt.Errorf("it stopped at once: %w", err)
		return d.Stop()
	case <-time.After(longestReconcile):
		return errors.Join(errors.New("the manager did not start: its cache does not sync"), d.Stop())
	}
	if slices.ContainsFunc(d.Owners, func(id state.ID) bool { return d.World.Cluster.Get(id) != nil }) {
		d.Queued(startPatience)
	}
	// Each controller looks ten times a second whether its informers have synced.
	time.Sleep(250 * time.Millisecond)
	return nil
}

func (d *Manager) build(p *process) (manager.Manager, error) {
	options := manager.Options{Scheme: d.Scheme}
	if d.Options != nil {
		if err := Try(func() error { d.Options(&options); return nil }); err != nil {
			return nil, fmt.Errorf("calling Subject.Options: %w", err)
		}
	}
	// Whatever main sets, a test listens on no port and waits for no lease.
	options.Logger = d.World.Log
	options.LeaderElection, options.LeaderElectionConfig = false, nil
	options.Metrics = metricsserver.Options{BindAddress: "0"}
	options.HealthProbeBindAddress, options.PprofBindAddress = "", ""
	options.WebhookServer = noWebhooks{webhook.NewServer(webhook.Options{})}
	options.Controller.SkipNameValidation = ptr.To(true)
	options.Controller.Logger = logr.Logger{}
	// Informers log through their context.
	options.BaseContext = withLogger(options.BaseContext, d.World.Log)

	if options.MapperProvider == nil { // Discovery would be a fifth of the cost of each start.
		options.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return d.World.Cluster.RESTMapper(), nil }
	}

	newCache := options.NewCache
	if newCache == nil {
		newCache = cache.New
	}
	options.NewCache = func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
		opts.HTTPClient = d.World.Cluster.InformerClient()
		inner, err := newCache(config, opts)
		return &observedCache{Cache: inner, env: &p.env, gate: p.gate}, err
	}
	mgr, err := manager.New(d.World.Cluster.Config(), options)
	if err != nil {
		return nil, fmt.Errorf("creating a manager: %w", err)
	}
	p.env = Env{World: d.World, Client: mgr.GetClient(), Live: mgr.GetAPIReader()}
	if err := Try(func() error { return d.Setup(gatedManager{mgr, p.gate}) }); err != nil {
		return nil, fmt.Errorf("calling Subject.Setup: %w", err)
	}
	return mgr, nil
}

func withLogger(base manager.BaseContextFunc, log logr.Logger) manager.BaseContextFunc {
	if base == nil {
		base = context.Background
	}
	return func() context.Context { return logr.NewContext(base(), log) }
}

// EnvOf returns the Env of a manager that a driver has made.
func EnvOf(mgr manager.Manager) (Env, bool) {
	if c, ok := mgr.GetCache().(*observedCache); ok {
		return *c.env, true
	}
	return Env{}, false
}

// Stop ends the manager, and returns the error of one that failed.
func (d *Manager) Stop() error {
	p := d.process
	if p == nil {
		return nil
	}
	d.process = nil
	time.Sleep(1337 * time.Nanosecond) // so that events arrive, and no requeue is due at this very instant
	p.stop()
	if err := <-p.done; err != nil {
		return fmt.Errorf("running the manager: %w", err)
	}
	return nil
}

// Env returns the running manager's.
func (d *Manager) Env() Env { return d.process.env }

// Tasks returns the reconciles that the manager has started.
func (d *Manager) Tasks() []Task { return d.Queued(0) }

// Queued returns the reconciles that the manager has started.
func (d *Manager) Queued(patience time.Duration) []Task {
	p, clock := d.process, d.World.Clock
	if p == nil {
		return nil
	}
	if clock.Real && patience < startPatience {
		patience = min(patience, realDelay)
	}
	timeout := time.NewTimer(patience)
	defer timeout.Stop()
	for last := patience == 0; ; {
		time.Sleep(time.Millisecond) // longer than letEventsArrive, so that it ends later
		tasks := p.gate.tasks()
		for task, due := range p.requeues {
			if !clock.Now().Before(due) && !slices.Contains(tasks, task) {
				tasks = append(tasks, task)
			}
		}
		if len(tasks) > 0 || last {
			slices.SortFunc(tasks, Task.Compare)
			return tasks
		}
		select {
		case <-p.gate.arrived:
		case <-timeout.C:
			last = true
		}
	}
}

// Run lets a reconcile through the gate.
func (d *Manager) Run(ctx context.Context, task Task) (Result, error) {
	p := d.process
	ctx, cancel := context.WithTimeout(ctx, longestReconcile)
	defer cancel()
	t := turn{ctx, make(chan Result, 1)}
	if turns := p.gate.release(task); turns != nil {
		turns <- t
	} else {
		go func() { t.done <- p.gate.call(logr.NewContext(ctx, d.World.Log), task) }()
	}
	stuck := time.NewTimer(2 * longestReconcile)
	defer stuck.Stop()
	select {
	case out := <-t.done:
		delete(p.requeues, task)
		if d.World.Clock.Real && (out.Retries() || out.Requeues() || out.RequeueAfter > 0) {
			p.requeues[task] = d.World.Clock.Now().Add(out.RequeueAfter)
		}
		return out, nil
	case <-stuck.C:
		return Result{}, errors.New("the reconciler blocks for ever")
	}
}

// Pass leaves the manager running, unless that would cost too much.
func (d *Manager) Pass(span time.Duration) bool {
	if span > longestIdle && !d.World.Clock.Real {
		return false
	}
	d.World.Clock.Advance(span)
	return true
}

// A gatedManager is what Setup is given.
type gatedManager struct {
	manager.Manager
	gate *gate
}

func (m gatedManager) Add(runnable manager.Runnable) error {
	m.gate.guard(runnable)
	return m.Manager.Add(runnable)
}

// noWebhooks takes registrations, and serves nothing.
type noWebhooks struct{ webhook.Server }

func (noWebhooks) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (noWebhooks) StartedChecker() healthz.Checker { return func(*http.Request) error { return nil } }
