package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A process is a program that the demo runs in the background.
type process struct {
	name    string
	cmd     *exec.Cmd
	log     string // the path of its output
	cancel  func()
	ended   chan struct{}
	stopped bool
}

// start passes on none of the user's environment, which could point a program
// at the user's own cluster or Vault.
func (s *demo) start(program string, args ...string) *process {
	name := filepath.Base(program)
	output, err := os.CreateTemp(s.dir, name+"-*.log")
	s.must(err)
	defer output.Close()

	ctx, cancel := context.WithCancel(s.ctx)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = []string{"HOME=" + s.dir, "TMPDIR=" + s.dir, "PATH=" + os.Getenv("PATH")}
	cmd.Stdout, cmd.Stderr = output, output
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second // and then SIGKILL
	p := &process{name: name, cmd: cmd, log: output.Name(), cancel: cancel, ended: make(chan struct{})}
	s.must(cmd.Start())
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(p.ended)
	}()
	s.processes = append(s.processes, p)
	return p
}

func (p *process) stop() {
	p.stopped = true
	p.cancel()
	<-p.ended
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	p.stop()
}

func (p *process) died() bool {
	select {
	case <-p.ended:
		return !p.stopped
	default:
		return false
	}
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log) // what cannot be read counts as not yet written
	return string(text)
}

// logs returns the last lines of each program that was not stopped on purpose.
func (s *demo) logs() string {
	var b strings.Builder
	for _, p := range s.processes {
		if lines := strings.Split(strings.TrimSpace(p.output()), "\n"); !p.stopped {
			fmt.Fprintf(&b, "\n\nThe end of %s's log:\n%s", p.name, strings.Join(lines[max(len(lines)-5, 0):], "\n"))
		}
	}
	return b.String()
}

// freeAddress never returns an address twice. The kernel may offer a port again
// while the program that was given it is still starting.
func (s *demo) freeAddress() string {
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		s.must(err)
		s.must(listener.Close())
		if address := listener.Addr().String(); !slices.Contains(s.addresses, address) {
			s.addresses = append(s.addresses, address)
			return address
		}
	}
}
