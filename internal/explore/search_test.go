package explore

import (
	"iter"
	"slices"
)

// A bound limits the runs of one scenario.
type bound struct {
	faults int
	// switches counts how often an actor is stopped in favour of the other. Either may begin.
	switches int
}

// A turn is an actor as a coroutine, which stops before each step.
type turn struct {
	yield func([]fate) bool
	fate  fate
}

func (w *world) waitAs(i int) func([]fate) fate {
	return func(fates []fate) fate {
		w.turns[i].yield(fates)
		return w.turns[i].fate
	}
}

// A choice is one of several ways to go on.
type choice struct{ taken, of int }

// search runs a scenario once for each sequence of choices within the bound, depth first.
func search(sc scenario, b bound, visit func(*world)) {
	for path := []choice{}; ; path[len(path)-1].taken++ {
		var w *world
		w, path = play(sc, b, path)
		visit(w)
		for len(path) > 0 && path[len(path)-1].taken == path[len(path)-1].of-1 {
			path = path[:len(path)-1]
		}
		if len(path) == 0 {
			return
		}
	}
}

// play follows path, and takes the first of each choice beyond it. It returns the whole path.
func play(sc scenario, b bound, path []choice) (*world, []choice) {
	depth := 0
	choose := func(of int) int {
		if of == 1 {
			return 0
		}
		if depth == len(path) {
			path = append(path, choice{0, of})
		}
		if path[depth].of != of {
			panic("the same choices led elsewhere in " + sc.name)
		}
		depth++
		return path[depth-1].taken
	}

	w := newRun().newWorld("east", sc.first)
	var resume [2]func() ([]fate, bool)
	var fates [2][]fate
	var waiting []int // the one that took the last step is first
	for i, act := range sc.situation.begin(w, sc.first, sc.edited) {
		resume[i], _ = iter.Pull(func(yield func([]fate) bool) {
			w.turns[i].yield = yield
			_ = act() // The guarantees check it.
		})
		if next, more := resume[i](); more {
			fates[i], waiting = next, append(waiting, i)
		}
	}
	w.steps = nil
	for begun := false; len(waiting) > 0; begun = true {
		if (!begun || b.switches > 0) && choose(len(waiting)) == 1 {
			slices.Reverse(waiting)
			if begun {
				b.switches--
			}
		}
		i := waiting[0]
		w.turns[i].fate = succeeds
		if b.faults > 0 {
			w.turns[i].fate = fates[i][choose(len(fates[i]))]
		}
		if w.turns[i].fate != succeeds {
			b.faults--
		}
		var more bool
		if fates[i], more = resume[i](); !more {
			waiting = waiting[1:]
		}
	}
	w.checkRest(sc)
	return w, path
}
