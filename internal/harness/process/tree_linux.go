package process

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// processTree returns a process and its descendants. It skips any that exit
// meanwhile.
func processTree(pid int) []processInfo {
	tasks := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, err := os.ReadDir(tasks)
	if err != nil {
		return nil
	}
	all := []processInfo{{pid: pid}}
	for _, thread := range threads {
		// The state follows the command name, which is in parentheses and may contain
		// more.
		stat, _ := os.ReadFile(tasks + thread.Name() + "/stat")
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		if bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D")) {
			all[0].busy = true
		}
		children, _ := os.ReadFile(tasks + thread.Name() + "/children")
		for field := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(field); err == nil {
				all = append(all, processTree(child)...)
			}
		}
	}
	return all
}
