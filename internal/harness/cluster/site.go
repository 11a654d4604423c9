package cluster

import (
	"hash/maphash"
	"runtime"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// recordCall appends a call to Made, if Survey is set. Its Site is a hash of the
// call's description and its stack.
func (a *Attempt) recordCall(write bool, what string, id state.ID, stored *Stored) {
	if !a.Survey {
		return
	}
	var stack [48]uintptr
	runtime.Callers(0, stack[:])
	type site struct {
		what  string
		stack [48]uintptr
	}
	// Ignore the frames outside the operator's code, which differ between steps.
	for i, pc := range stack {
		if f := runtime.FuncForPC(pc); f != nil && strings.HasSuffix(f.Name(), "/driver.Call") {
			clear(stack[i:])
			break
		}
	}
	a.Made = append(a.Made, schedule.Call{Write: write, ID: id, Site: maphash.Comparable(siteSeed, site{what, stack}), Own: stored != nil && stored.Made})
}

var siteSeed = maphash.MakeSeed()
