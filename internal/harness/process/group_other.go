//go:build !unix

package process

import (
	"errors"
	"os/exec"
)

var errUnsupported = errors.New("it takes process groups to end the command reliably; on Windows, use WSL")

func joinGroup(*exec.Cmd, int) {}

func killProcess(int) {}
