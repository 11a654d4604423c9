package harness

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const (
	// mostLifecycles is how many are tried with single faults. Each has another edit.
	mostLifecycles = 3
	// drawnLifecycles is how many they are chosen from, where owners are drawn.
	drawnLifecycles = 8
	// longestLifetime keeps the end of a certificate within a bubble's time.
	longestLifetime = 50 * 365 * 24 * time.Hour
)

// lifecycles returns those whose edits lead to most changes of Secrets and pods. If all
// of those change data, it adds one that does not: a retry may compare only the data.
func (s *search) lifecycles(g *schedule.Generator) ([]schedule.Schedule, error) {
	if s.lives != nil {
		return s.lives, nil
	}
	edits := s.survey()
	if len(edits) == 0 {
		edits = make([]schedule.Step, min(drawnLifecycles, max(1, s.budget/mostLifecycles)))
	}
	changed := map[string]effect{}
	var lives, upToEdit []schedule.Schedule
	for _, edit := range edits {
		life := g.Lifecycle(edit)
		if len(lives) > 0 && s.Inputs.Samples() != nil {
			life = life.WithSourcesOf(lives[0]) // The runs before the edit are then the same.
		}
		edited := life.With()
		if i := slices.IndexFunc(life.Steps, func(st schedule.Step) bool { return st.Op == schedule.Edit }); i >= 0 {
			edited = life.With(schedule.Step{Op: schedule.Settle}, life.Steps[i])
		}
		lives, upToEdit = append(lives, life), append(upToEdit, edited)
	}
	s.startAll(upToEdit)
	for i, life := range lives {
		c, err := s.open(s.context, upToEdit[i], trace.Ending)
		if err != nil {
			return nil, err
		}
		changed[life.Key()] = effectOf(c.Trace)
	}
	slices.SortStableFunc(lives, func(a, b schedule.Schedule) int { return cmp.Compare(changed[b.Key()].weight, changed[a.Key()].weight) })
	s.lives = slices.Clip(lives[:min(len(lives), mostLifecycles)])
	if i := slices.IndexFunc(lives, func(life schedule.Schedule) bool { return changed[life.Key()].metadataOnly }); i >= mostLifecycles {
		s.lives = append(s.lives, lives[i])
	}
	return s.lives, nil
}

// An effect is what a run's last step has led to.
type effect struct {
	weight       int  // new settings count most, since pods then have to restart
	metadataOnly bool // a Secret has changed, and no data has
}

func effectOf(t *trace.Trace) (e effect) {
	objects := map[state.ID]int{}
	var data, secret bool
	for at, w := range trace.All[trace.Write](t) {
		if at.Phase != trace.Ending || !w.ByOperator || t.Ending.Err != "" {
			continue
		}
		switch {
		case (w.Kind == "Secret" || w.Kind == "ConfigMap") && slices.ContainsFunc(w.Diff, state.Difference.InData):
			objects[w.ID], data = 10, true
		case len(w.Loud()) > 0, w.Kind == "Secret" && w.Deleted:
			objects[w.ID], secret = max(objects[w.ID], 1), secret || w.Kind == "Secret" && !w.Deleted
		}
	}
	for _, n := range objects {
		e.weight += n
	}
	e.metadataOnly = secret && !data
	return e
}

// outputs returns what the operator makes for the owners of a schedule.
func (s *search) outputs(plan schedule.Schedule) (made schedule.Outputs, _ error) {
	c, err := s.open(s.context, plan.With(), trace.Ending)
	if err != nil {
		return made, err
	}
	for _, w := range trace.Writes(c.Trace.Until(trace.Ending)) {
		obj := c.Trace.Final.Get(w.ID)
		if !w.ByOperator || !w.Created || w.Kind != "Secret" || obj.Fields == nil {
			continue
		}
		made.Secrets++
		stub := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}, Data: map[string][]byte{}}
		for p, text := range obj.Data() {
			key, _ := p.DataKey()
			stub.Data[key] = nil
			for _, cert := range content.Certificates(text) {
				if left := cert.NotAfter.Sub(s.Subject.Start).Truncate(time.Hour); left > 0 && left < longestLifetime {
					made.Lifetimes = append(made.Lifetimes, left)
				}
			}
		}
		if w.Verb != "create" {
			made.Applied = append(made.Applied, stub)
		}
	}
	values := c.Trace.Values().All
	for _, v := range values {
		usesIt := func(o *trace.Value) bool { return o.ID != v.ID && !o.Given && strings.Contains(o.Text, v.Text) }
		if v.Kind == "Secret" && !slices.Contains(made.Inputs, v.ID) && (v.Given || v.Novel && !trace.PlainWord(v.Text)) && slices.ContainsFunc(values, usesIt) {
			made.Inputs = append(made.Inputs, v.ID)
		}
	}
	slices.Sort(made.Lifetimes)
	made.Lifetimes = slices.Compact(made.Lifetimes)
	return made, nil
}

// scenarios tries the mishaps of a cluster's life, one at a time and without faults.
func (s *search) scenarios(g *schedule.Generator) error {
	lives, err := s.lifecycles(g)
	if err != nil {
		return err
	}
	made, err := s.outputs(lives[0])
	if err != nil {
		return err
	}
	return s.tryAll(g.Scenarios(lives[0], made), s.budget/2)
}

// faultCost is what single faults may cost, for each schedule that a check is given.
const faultCost = 1000

// singleFaults tries one fault at a time, on each call of an owner's lifecycle. If that
// costs too much, it tries as many as it can afford, those near Secrets first.
func (s *search) singleFaults(g *schedule.Generator) error {
	lives, err := s.lifecycles(g)
	if err != nil {
		return err
	}
	made, err := s.outputs(lives[0])
	if err != nil {
		return err
	}
	var all []schedule.Single
	surveyed := slices.Concat(lives, g.Renewals(lives[0].With(), made))
	s.startAll(surveyed)
	for i, life := range surveyed {
		c, err := s.open(s.context, life, trace.Ending)
		if err != nil {
			return err
		}
		for j, singles := range g.SingleFaults(life, c.Trace.Settles, made.Inputs) {
			// The others repeat the first, but for the change that sets them apart.
			if i == 0 || j > 0 && (i >= len(lives) && storesOrPolls(c.Trace.Settles[j]) || life.Steps[2*j-1].Op == schedule.Edit) {
				all = append(all, singles...)
			}
		}
	}
	plans := g.Spread(all)
	most, affordable := s.budget/2, faultCost*s.Schedules/max(1, s.cost)
	switch {
	case s.Settings.RealTime:
	case len(plans) <= min(affordable, 2*s.Schedules):
		most = len(plans)
	default:
		most = max(most, min(affordable, s.Schedules*4/5))
	}
	s.faults, s.faultsTried = len(plans), min(len(plans), most)
	return s.tryAll(plans, most)
}

// storesOrPolls reports whether a reconcile stores data, or calls the outside store.
func storesOrPolls(made []schedule.Reconciled) bool {
	return slices.ContainsFunc(made, func(r schedule.Reconciled) bool {
		return r.WroteSecret || slices.ContainsFunc(r.Made, func(c schedule.Call) bool { return c.Kind == state.Outside })
	})
}
