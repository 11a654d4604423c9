package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// watchScript is the watchdog, which leads the operator's process group. It blocks on
// a pipe that the kernel closes when this process exits for any reason. It then
// removes the temporary home directory and kills the group.
const watchScript = `read -r _; rm -rf "$1"; kill -9 0`

// A child is one instance of the command, including the processes that it starts.
type child struct {
	home     string
	watchdog *exec.Cmd
	cmd      *exec.Cmd
	ended    chan struct{} // closed when the command has ended, and its output is read
}

func startChild(c Command, kubeconfig []byte, output io.Writer) (_ *child, err error) {
	p := &child{ended: make(chan struct{})}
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
		return nil, errors.Join(err, p.kill())
	}
	go func() {
		_ = p.cmd.Wait() // The result is in ProcessState.
		close(p.ended)
	}()
	return p, nil
}

// kill sends SIGKILL, and returns when the command has ended.
func (p *child) kill() error {
	if !p.hasEnded() {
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

func (p *child) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// busy reports whether any thread runs, or waits for a core or a disk.
func (p *child) busy() bool {
	return slices.ContainsFunc(processTree(p.cmd.Process.Pid), func(m processInfo) bool { return m.busy })
}

// A processInfo describes the command or one of its descendants.
type processInfo struct {
	pid  int
	busy bool
}
