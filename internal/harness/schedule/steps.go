package schedule

import "slices"

// An Op is a kind of step. Each has a row in the table below.
type Op int

// The operator's own steps.
const (
	Reconcile  Op = iota
	Background    // run one pass of the periodic background task
	Settle        // stop the faults, and reconcile until there is nothing to do
	Progress      // run the first Count reconciles of Settle
	Stall         // Settle, while no workload rolls out
	Restart
	Lag
	CatchUp
	Collect // run the garbage collector

	Edit
	Delete
	Recreate
	DropFinalizers
	Restore
	AddKeys
	EditSources
	DeleteSources
	DelaySources // delete the sources, and reconcile for a while without them
	EditOutside
	TakeNames // another owner already has Secrets under the names that the operator will use
	Wait
	RollOut

	Notice          // edit a source, and see whether a restart then finds work to do
	AddNamespaces   // the same, for the empty namespaces of the manifests, which are created late
	Touch           // another controller changes only metadata, including that of sources
	AddEntries      // another controller adds owner references and finalizers
	DeleteOutput    // someone deletes one of the operator's Secrets
	EmptyOutput     // someone removes its data
	EmptySources    // a source is empty for a while
	LoseSources     // the sources are deleted permanently
	DeleteNamespace // the first owner's namespace is deleted
	AddTwin         // a second owner is created beside the first
	Age             // nearly all of a certificate's lifetime passes
	Expire          // all of it passes while the operator is down
	Premake         // the owners start afresh, beside Secrets that a user has made
	Upgrade         // the operator replaces its previous release, with which the run began

	// These come before the first reconcile. Object and Sources take the place of an owner and of sources.
	Rename    // a Secret that the spec names has another name and key
	Misname   // the spec names a Secret or a key that does not exist
	LongName  // such a Secret, or an owner, has a very long name
	Intrude   // the spec names a Secret in another tenant's namespace
	Punctuate // the passwords of the sources are full of punctuation
	Track     // a GitOps tool has put its labels on the owners and the sources
)

// Abilities says what the harness can do with an operator. Steps and rules say which they need.
type Abilities uint8

// A driver has the first three abilities or lacks them. The test supplies the others.
const (
	MoveClock     Abilities = 1 << iota
	SeeReconciles           // see when each begins and ends, and what it reads from a cache
	SeeErrors               // see what each returns
	HasSources
	HasBackground
	HasOutside    // change the outside store
	HasPrevious   // run the previous release
	HasNamespaces // create a namespace that has none of the test's objects
)

// Has reports whether a includes all of needs.
func (a Abilities) Has(needs Abilities) bool { return a&needs == needs }

type role int

const (
	own    role = iota
	change      // the operator has to respond to it
	// A trial is a change after which most rules either do not hold for a correct operator or
	// would find nothing new. A schedule has at most one kind of trial.
	trial
)

var table = [...]struct {
	role    role
	action  string // the name by which a user leaves the step out, if that is possible
	needs   Abilities
	mayFail bool // it gives a correct operator a lasting reason to fail
}{
	Background:      {needs: HasBackground},
	Lag:             {action: "lag-cache"},
	Edit:            {role: change, action: "edit-owner"},
	Delete:          {role: change},
	Recreate:        {role: change, action: "recreate-owner"},
	DropFinalizers:  {role: change, action: "drop-finalizers", needs: HasBackground}, // Nothing else could clean up.
	Restore:         {role: change, action: "restore"},
	AddKeys:         {role: change, action: "add-keys"},
	EditSources:     {role: change, needs: HasSources},
	DeleteSources:   {role: change, action: "delete-source", needs: HasSources},
	DelaySources:    {role: change, action: "delete-source", needs: HasSources},
	EditOutside:     {role: change, needs: HasOutside},
	TakeNames:       {role: change, action: "take-name"},
	Wait:            {role: change, needs: MoveClock},
	RollOut:         {role: change, action: "roll-out"},
	Notice:          {role: trial, needs: HasSources},
	Touch:           {role: trial, action: "add-keys"},
	AddEntries:      {role: trial, action: "add-keys", mayFail: true},
	DeleteOutput:    {role: trial, action: "delete-output", mayFail: true},
	EmptyOutput:     {role: trial, action: "delete-output", mayFail: true},
	EmptySources:    {role: trial, action: "empty-source", needs: HasSources},
	LoseSources:     {role: trial, action: "delete-source", needs: HasSources, mayFail: true},
	DeleteNamespace: {role: trial, action: "delete-namespace"},
	AddTwin:         {role: trial, action: "second-owner", mayFail: true},
	Age:             {role: trial, needs: MoveClock},
	Expire:          {role: trial, mayFail: true},
	Premake:         {role: trial, action: "take-name", mayFail: true},
	Upgrade:         {role: trial, needs: HasPrevious},
	Rename:          {role: trial, action: "rename-secret", mayFail: true},
	Misname:         {role: trial, action: "delete-source", needs: HasSources, mayFail: true},
	AddNamespaces:   {role: trial, needs: HasNamespaces},
	LongName:        {role: trial, action: "long-name", mayFail: true},
	Intrude:         {role: trial, needs: HasSources, mayFail: true},
	Punctuate:       {role: trial, needs: HasSources, mayFail: true},
	Track:           {role: trial, action: "git-ops"},
}

// ChangesWorld reports whether the step is a change that the operator has to respond to.
func (o Op) ChangesWorld() bool { return table[o].role != own }

// MayFail reports whether the step gives a correct operator a lasting reason to fail.
func (o Op) MayFail() bool { return table[o].mayFail }

// Trial returns the schedule's trial, if it has one.
func (s Schedule) Trial() (Op, bool) {
	for _, st := range s.Steps {
		if table[st.Op].role == trial {
			return st.Op, true
		}
	}
	return AddTwin, s.Twin
}

// Trials returns every kind of trial other than those given.
func Trials(except ...Op) (all []Op) {
	for o, row := range table {
		if row.role == trial && !slices.Contains(except, Op(o)) {
			all = append(all, Op(o))
		}
	}
	return all
}

// Actions returns the names by which users leave out steps, for the steps that are possible.
func Actions(can Abilities) (names []string) {
	for _, row := range table {
		if row.action != "" && can.Has(row.needs) && !slices.Contains(names, row.action) {
			names = append(names, row.action)
		}
	}
	return names
}

// Allowed says what a schedule may contain.
type Allowed struct {
	Can   Abilities
	Never []string // some of Actions
}

// Allows reports whether a schedule may contain a kind of step.
func (a Allowed) Allows(o Op) bool {
	return a.Can.Has(table[o].needs) && !slices.Contains(a.Never, table[o].action)
}
