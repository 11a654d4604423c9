package process

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/apisim/loopback"
)

// A Launcher starts a command. Its requests go to api, its default namespace is namespace,
// and what it prints goes to output.
type Launcher func(c Command, api http.RoundTripper, namespace string, output io.Writer) (Child, error)

// A Child is one instance of the command, including the processes that it starts.
type Child interface {
	// Ended is closed when the command has ended, and its output is written.
	Ended() <-chan struct{}
	// Status says how it ended, as in "exit status 1".
	Status() string
	// Busy reports whether any thread runs, or waits for a core or a disk.
	Busy() bool
	// Kill returns when the command has ended, and what it used is released.
	Kill() error
}

// Launch is the Launcher that starts a process, and serves api to it on a loopback port.
func Launch(c Command, api http.RoundTripper, namespace string, output io.Writer) (Child, error) {
	ctx, stopServer := context.WithCancel(context.Background())
	kubeconfig, err := loopback.Serve(ctx, api, namespace)
	var p *child
	if err == nil {
		p, err = startChild(c, kubeconfig, output)
	}
	if err != nil {
		stopServer()
		return nil, err
	}
	p.stopServer = stopServer
	return p, nil
}

// watchScript is the watchdog, which leads the operator's process group. It blocks on
// a pipe that the kernel closes when this process exits for any reason. It then
// removes the temporary home directory and kills the group.
const watchScript = `read -r _; rm -rf "$1"; kill -9 0`

// A child is a Child that is a process.
type child struct {
	home       string
	watchdog   *exec.Cmd
	cmd        *exec.Cmd
	ended      chan struct{}
	stopServer func()
}

func startChild(c Command, kubeconfig []byte, output io.Writer) (_ *child, err error) {
	p := &child{ended: make(chan struct{}), stopServer: func() {}}
	if p.home, err = os.MkdirTemp("", "secretcheck-"); err != nil {
		return nil, err
	}
	p.watchdog = exec.Command("/bin/sh", "-c", watchScript, "secretcheck-watchdog", p.home)
	joinGroup(p.watchdog, 0)
	if _, err = p.watchdog.StdinPipe(); err == nil {
		err = p.watchdog.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(p.home))
	}

	args := c.args(p.home)
	p.cmd = exec.Command(args[0], args[1:]...)
	p.cmd.Env = c.environ(p.home)
	p.cmd.Stdout = output
	p.cmd.Stderr = output
	p.cmd.WaitDelay = time.Second // One of its subprocesses may keep the output open.
	joinGroup(p.cmd, p.watchdog.Process.Pid)
	path := kubeconfigIn(p.home)
	if err = errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, kubeconfig, 0o600)); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		close(p.ended)
		return nil, errors.Join(err, p.Kill())
	}
	go func() {
		_ = p.cmd.Wait() // The result is in ProcessState.
		close(p.ended)
	}()
	return p, nil
}

func (p *child) Ended() <-chan struct{} { return p.ended }

func (p *child) Status() string { return p.cmd.ProcessState.String() }

func (p *child) Kill() error {
	defer p.stopServer()
	if !hasEnded(p) {
		// Walk the process tree to find processes that have left the group.
		for _, m := range processTree(p.cmd.Process.Pid) {
			killProcess(m.pid)
		}
	}
	killProcess(-p.watchdog.Process.Pid)
	_ = p.watchdog.Wait() // It was killed.
	<-p.ended
	return os.RemoveAll(p.home)
}

func hasEnded(c Child) bool {
	select {
	case <-c.Ended():
		return true
	default:
		return false
	}
}

func (p *child) Busy() bool {
	return slices.ContainsFunc(processTree(p.cmd.Process.Pid), func(m processInfo) bool { return m.busy })
}

// A processInfo describes the command or one of its descendants.
type processInfo struct {
	pid  int
	busy bool
}
