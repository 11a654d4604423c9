package cluster

import (
	"hash/maphash"
	"reflect"
	"regexp"
	"runtime"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// callers returns the stack of one of the operator's calls, up to where the harness called the
// operator. The frames beyond that differ between steps.
func callers() (stack [64]uintptr) {
	runtime.Callers(2, stack[:])
	for i, pc := range stack {
		if f := runtime.FuncForPC(pc); f != nil && strings.HasSuffix(f.Name(), "/driver.Call") {
			clear(stack[i:])
			break
		}
	}
	return stack
}

// recordCall appends a call to Made, if Survey is set. Its Site is a hash of the
// call's description and its stack.
func (a *Attempt) recordCall(write bool, what string, id state.ID, stored *Stored) {
	type site struct {
		what  string
		stack [64]uintptr
	}
	if a.Survey {
		a.Made = append(a.Made, schedule.Call{Write: write, ID: id, Site: maphash.Comparable(siteSeed, site{what, callers()}), Own: stored != nil && stored.Made})
	}
}

var (
	siteSeed     = maphash.MakeSeed()
	module, _, _ = strings.Cut(reflect.TypeFor[Cluster]().PkgPath(), "/internal/")
	// isLibrary matches the functions of the standard library, of the Kubernetes clients and of secretkit.
	isLibrary = regexp.MustCompile(`^((net/http|runtime|sync|testing)\.|k8s\.io/(client-go|apimachinery)/|sigs\.k8s\.io/controller-runtime/|` +
		regexp.QuoteMeta(module) + `(\.|/internal/|/[a-z]+\.))`).MatchString
)

// operatorFrames returns the innermost frames of the operator's own code that led to the
// current call. There are several, because many writes share one helper.
func operatorFrames() (site trace.Stack) {
	const most = 3
	stack := callers()
	frames := runtime.CallersFrames(stack[:])
	for frame, _ := frames.Next(); frame.PC != 0 && len(site) < most; frame, _ = frames.Next() {
		if !isLibrary(frame.Function) {
			site = append(site, trace.Frame{Function: frame.Function, File: frame.File, Line: frame.Line})
		}
	}
	return site
}
