package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// timeout bounds every wait, and is long enough for a busy machine.
const timeout = 2 * time.Minute

// A demo is a cluster with one example installed. Like testing.T's Fatal,
// its methods end the demo when they fail.
type demo struct {
	ctx                    context.Context
	name, binDir, examples string
	simulated              bool
	brief                  bool

	client          client.WithWatch
	adminKubeconfig []byte
	stopCluster     func() error
	webhookAddress  string // where the API server looks for the example's webhook

	dir       string // for kubeconfigs and logs
	feeds     []*feed
	processes []*process
	addresses []string // those that freeAddress has returned
	steps     int
}

type failure struct{ error }

// run returns once all that it started has ended, and its files are gone.
func (s *demo) run(steps func(*demo)) (err error) {
	if s.dir, err = os.MkdirTemp("", "demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()

	defer func() {
		fmt.Println("\n==> stopping everything")
		for _, p := range s.processes {
			p.stop()
		}
		for _, f := range s.feeds {
			f.events.Stop()
		}
		if s.stopCluster != nil {
			err = errors.Join(err, s.stopCluster())
		}
	}()
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = fmt.Errorf("%w%s", r.error, s.logs())
		default:
			panic(r)
		}
	}()

	start := s.startRealCluster
	if s.simulated {
		start = s.startSimulatedCluster
	}
	s.must(os.WriteFile(filepath.Join(s.dir, "kubeconfig"), start(), 0o600))
	s.watch()
	steps(s)
	return nil
}

func (s *demo) config(file string) string { return filepath.Join(s.examples, s.name, "config", file) }

func (s *demo) must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// step says what the demo is about to do.
func (s *demo) step(action string) {
	s.steps++
	fmt.Printf("\n%d. %s\n", s.steps, action)
}

// claim narrates an observation, or fails if it was not made.
func (s *demo) claim(happened bool, what string) {
	if !happened {
		s.must(fmt.Errorf("this did not happen: %s", what))
	}
	fmt.Println("   ok:", what)
}

// await polls until done, and fails early if a program has died.
func (s *demo) await(what string, done func() bool) {
	err := wait.PollUntilContextTimeout(s.ctx, 50*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		for _, p := range s.processes {
			if p.died() {
				return false, fmt.Errorf("%s ended: %s", p.name, p.cmd.ProcessState)
			}
		}
		return done(), nil
	})
	if err != nil {
		s.must(fmt.Errorf("waiting for %s: %w", what, err))
	}
}
