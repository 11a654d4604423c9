package cluster

import (
	"hash/maphash"
	"runtime"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// note adds a call to Made. Its site stands for the call and the stack behind it.
func (a *Attempt) note(write bool, what string, id state.ID, stored *Stored) {
	if !a.Survey {
		return
	}
	var stack [48]uintptr
	runtime.Callers(0, stack[:])
	type site struct {
		what  string
		stack [48]uintptr
	}
	// What lies beyond the operator's own frames depends on the step.
	for i, pc := range stack {
		if f := runtime.FuncForPC(pc); f != nil && strings.HasSuffix(f.Name(), "/driver.Call") {
			clear(stack[i:])
			break
		}
	}
	a.Made = append(a.Made, schedule.Call{Write: write, ID: id, Site: maphash.Comparable(siteSeed, site{what, stack}), Own: stored != nil && stored.Made})
}

var siteSeed = maphash.MakeSeed()
