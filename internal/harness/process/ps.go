package process

import (
	"fmt"
	"os/exec"
	"strings"
)

// processTreeFromPS implements processTree for systems without /proc. It is built on
// every platform so that the tests cover it.
func processTreeFromPS(pid int) []processInfo {
	table, _ := exec.Command("ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "state=").Output()
	children := map[int][]processInfo{}
	var all []processInfo
	for line := range strings.Lines(string(table)) {
		var m processInfo
		var parent int
		var state string
		if _, err := fmt.Sscan(line, &m.pid, &parent, &state); err != nil {
			continue
		}
		m.busy = strings.ContainsAny(state[:1], "RDU")
		children[parent] = append(children[parent], m)
		if m.pid == pid {
			all = append(all, m)
		}
	}
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i].pid]...)
	}
	return all
}
