package process

import (
	"fmt"
	"os/exec"
	"strings"
)

// familyByPS is family for a system with no /proc. It is built everywhere, so
// that the tests reach it.
func familyByPS(pid int) []member {
	table, _ := exec.Command("ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "state=").Output()
	children := map[int][]member{}
	var all []member
	for line := range strings.Lines(string(table)) {
		var m member
		var parent int
		var state string
		if _, err := fmt.Sscan(line, &m.pid, &parent, &state); err != nil {
			continue
		}
		m.busy = strings.ContainsAny(state[:1], "RDU")
		if children[parent] = append(children[parent], m); m.pid == pid {
			all = append(all, m)
		}
	}
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i].pid]...)
	}
	return all
}
