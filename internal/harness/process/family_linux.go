package process

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// family returns a process and all below it. Those that end meanwhile are left out.
func family(pid int) []member {
	tasks := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, err := os.ReadDir(tasks)
	if err != nil {
		return nil
	}
	all := []member{{pid: pid}}
	for _, thread := range threads {
		// The state follows the program's name, which is in brackets and may hold any.
		stat, _ := os.ReadFile(tasks + thread.Name() + "/stat")
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		if bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D")) {
			all[0].busy = true
		}
		children, _ := os.ReadFile(tasks + thread.Name() + "/children")
		for field := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(field); err == nil {
				all = append(all, family(child)...)
			}
		}
	}
	return all
}
