package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

// patience bounds every wait, and is long enough for a busy machine.
const patience = 2 * time.Minute

// A stage is a control plane with one example installed. Like testing.T's Fatal,
// its methods end the story when they fail.
type stage struct {
	ctx                      context.Context
	name, programs, examples string

	dir       string // for kubeconfigs and logs
	plane     *controlplane.ControlPlane
	feeds     []*feed
	processes []*process
	addresses []string // those that freeAddress has returned
	steps     int
}

type failure struct{ error }

// play returns once all that it started has ended, and its files are gone.
func (s *stage) play(story func(*stage)) (err error) {
	if s.dir, err = os.MkdirTemp("", "demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()

	fmt.Println("==> starting etcd and kube-apiserver")
	if s.plane, err = controlplane.Start(controlplane.Options{CRDs: []string{s.config("crd.yaml")}}); err != nil {
		return err
	}
	defer func() {
		fmt.Println("\n==> stopping everything")
		for _, p := range s.processes {
			p.stop()
		}
		for _, f := range s.feeds {
			f.events.Stop()
		}
		err = errors.Join(err, s.plane.Stop())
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

	s.install()
	s.watch()
	story(s)
	return nil
}

// install creates the example's role and bindings, and a kubeconfig for its
// service account. With no kubelet, the operator's Deployment starts nothing.
func (s *stage) install() {
	s.create("", s.manifests("deploy.yaml")...)
	s.create("", s.manifests("role.yaml")...)
	user, err := s.plane.Env.AddUser(envtest.User{Name: fmt.Sprintf("system:serviceaccount:%[1]s-system:%[1]s-operator", s.name)}, nil)
	s.must(err)
	kubeconfig, err := user.KubeConfig()
	s.must(err)
	s.must(os.WriteFile(filepath.Join(s.dir, "kubeconfig"), kubeconfig, 0o600))
}

func (s *stage) config(file string) string { return filepath.Join(s.examples, s.name, "config", file) }

func (s *stage) must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// step says what the demo is about to do.
func (s *stage) step(action string) {
	s.steps++
	fmt.Printf("\n%d. %s\n", s.steps, action)
}

// claim narrates an observation, or fails if it was not made.
func (s *stage) claim(happened bool, what string) {
	if !happened {
		s.must(fmt.Errorf("this did not happen: %s", what))
	}
	fmt.Println("   ok:", what)
}

// await polls until done, and fails early if a program has died.
func (s *stage) await(what string, done func() bool) {
	err := wait.PollUntilContextTimeout(s.ctx, 50*time.Millisecond, patience, true, func(context.Context) (bool, error) {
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
