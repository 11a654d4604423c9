//go:build unix

package process

import (
	"os/exec"
	"syscall"
)

var errUnsupported error

// joinGroup puts a command into a process group, or into a new one if that is 0.
func joinGroup(cmd *exec.Cmd, group int) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
}

// killProcess sends SIGKILL to a process, or to a process group if pid is negative.
func killProcess(pid int) {
	_ = syscall.Kill(pid, syscall.SIGKILL) // It may have exited already.
}
