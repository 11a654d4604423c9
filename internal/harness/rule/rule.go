// Package rule holds the rules that an operator is checked against, as data. The table in this
// file lists them. Each check of a rule reads traces and returns all its candidates, and
// [Case.Judge] applies the check's exemptions to them. Nothing here changes what a run depends on.
package rule

import (
	"cmp"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Name names a rule.
type Name string

// The names of the built-in rules.
const (
	Stable        Name = "stable"
	NoLeak        Name = "no-leak"
	HandsOff      Name = "hands-off"
	NoFallback    Name = "no-fallback"
	Consistent    Name = "consistent"
	CrashSafe     Name = "crash-safe"
	Converges     Name = "converges"
	ReadOnce      Name = "read-once"
	Repairs       Name = "repairs"
	Notices       Name = "notices"
	Deterministic Name = "deterministic"
	Quiet         Name = "quiet"
	NoOrphans     Name = "no-orphans"
	HistoryFree   Name = "history-free"
	Resolves      Name = "resolves"
	Readable      Name = "readable"
	Renews        Name = "renews"
	ReachesPods   Name = "reaches-pods"
	Alike         Name = "alike"
	Permitted     Name = "permitted"
	Isolated      Name = "isolated"
	Restores      Name = "restores"
	Upgrades      Name = "upgrades"
)

// Table lists the rules, the most harmful first.
var Table = []Rule{
	{Name: Stable, Checks: []*Check{listedKeys, generatedKeys}},
	{Name: NoLeak, Checks: []*Check{leakedValues, guessableDigests}},
	{Name: Isolated, Checks: []*Check{followedReferences, crossedTenants}},
	{Name: Upgrades, Checks: []*Check{upgradedCredentials, upgradedState, upgradedPods}},
	{Name: Restores, SymptomOf: Converges, Checks: []*Check{foundCredentials, restoredOwners}},
	{Name: Permitted, Checks: []*Check{missingPermissions}},
	{Name: Resolves, Checks: []*Check{danglingReferences, ignoredSettings, renamedSecrets, misplacedLookups, blockedSamples, unnoticedGaps, misleadingErrors}},
	{Name: Readable, Checks: []*Check{misreadPasswords, malformedValues}},
	{Name: Renews, SymptomOf: Consistent, Checks: []*Check{expiredCredentials}},
	{Name: HandsOff, Checks: []*Check{othersFields, collectedSources, othersEntries, twins, trackedSecrets}},
	{Name: NoFallback, Checks: []*Check{afterFailedRead, forLateSource}},
	{Name: Consistent, SymptomOf: NoOrphans, Checks: []*Check{derivedValues, droppedCAs, serversPasswords}},
	{Name: CrashSafe, SymptomOf: HistoryFree, Checks: []*Check{lostValues, droppedErrors, againstFaultFree}},
	{Name: Converges, SymptomOf: Deterministic, Checks: []*Check{panics, settles, longNames}},
	{Name: ReadOnce, Checks: []*Check{tornReads}},
	{Name: Repairs, Checks: []*Check{deletedSecrets, emptiedSecrets}},
	{Name: Notices, Checks: []*Check{editedSources, lateSources}},
	{Name: ReachesPods, Checks: []*Check{stalePods}},
	{Name: Deterministic, SymptomOf: Stable, Checks: []*Check{againstRerun}},
	{Name: Quiet, SymptomOf: Converges, Checks: []*Check{idleWrites, needlessRollouts}},
	{Name: NoOrphans, SymptomOf: Quiet, Checks: []*Check{leftovers}},
	{Name: HistoryFree, SymptomOf: Consistent, Checks: []*Check{againstFresh}},
	{Name: Alike, SymptomOf: HistoryFree, Checks: []*Check{unevenMetadata}},
}

// A Rule is one property that an operator should have.
type Rule struct {
	Name Name
	// SymptomOf names a rule whose finding in the same place is the better report of the same
	// bug. The relation is transitive.
	SymptomOf Name
	Checks    []*Check
}

// A Check is one way in which a rule can be broken.
type Check struct {
	// Trials lists the trials after which the check still holds. See [schedule.Schedule.Trial].
	Trials []schedule.Op
	Needs  schedule.Abilities
	// Final means that the check needs no phase after trace.Ending.
	Final bool
	// When reports whether the case has anything to check. It may be nil.
	When func(*Case) bool
	// Find returns every candidate for a finding.
	Find func(*Case) []Finding
	// Advice describes the usual cause and how to fix it. It may refer to package option.
	Advice string
	// Exemptions are tried in order, so those that need more runs come last.
	Exemptions []Exemption
}

// An Exemption describes correct behaviour that a check would otherwise report. It applies if
// one of its functions says so. With none, the check itself puts the name on a candidate.
type Exemption struct {
	Name string
	// Reason is a sentence for the docs and for reports. It may refer to package option.
	Reason string
	// Note makes a candidate a note, instead of dismissing it.
	Note bool

	Run     func(*Case) bool                         // exempts the whole case
	Path    func(*comparison, state.Path) bool       // leaves a field out of a comparison, which saves runs
	Field   func(*comparison, state.Difference) bool // does so by its values
	Cause   func(*comparison, state.Difference) bool // does so too, and also for the echoes
	Finding func(*Case, Finding) bool
}

// having returns the When of a check that is about some kinds of step.
func having(ops ...schedule.Op) func(*Case) bool {
	return func(c *Case) bool { return c.Plan.Has(ops...) }
}

// Invariant returns the rule that reports one of the author's invariants.
func Invariant(name string) Rule {
	return Rule{Name: Name(name), Checks: []*Check{{
		When: func(c *Case) bool { return c.Trace.Invariants[name] > 0 },
		Find: func(c *Case) []Finding {
			for at, v := range trace.All[trace.Violation](c.Trace) {
				if v.Invariant == name {
					return []Finding{{At: at, What: v.Err}}
				}
			}
			return nil
		},
	}}}
}

// Rank returns the rule's position in Table. The author's invariants come first.
func (n Name) Rank() int { return slices.IndexFunc(Table, func(r Rule) bool { return r.Name == n }) }

// causes returns the rules of which n is a symptom.
func (n Name) causes() []Name {
	if i := n.Rank(); i >= 0 && Table[i].SymptomOf != "" {
		return append(Table[i].SymptomOf.causes(), Table[i].SymptomOf)
	}
	return nil
}

// Explains reports whether a finding of other in the same place has the same cause.
func (n Name) Explains(other Name) bool { return n == other || slices.Contains(other.causes(), n) }

// CausesFirst returns the rules so that each comes before its symptoms.
func CausesFirst() []Rule {
	return slices.SortedStableFunc(slices.Values(Table), func(a, b Rule) int { return cmp.Compare(len(a.Name.causes()), len(b.Name.causes())) })
}
