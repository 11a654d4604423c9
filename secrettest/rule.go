package secrettest

// A Rule is a promise that Check holds an operator to.
type Rule string

// The rules. Each comment says when the rule is broken.
const (
	// Converges: the reconciler never settles, panics, or keeps failing without
	// faults. A reconcile.TerminalError and a RequeueAfter count as settled.
	Converges Rule = "converges"
	// Quiet: it keeps changing Secrets, pod templates or the outside store after
	// settling, or replaces pods when only metadata has changed. A write that changes
	// nothing does not count.
	Quiet Rule = "quiet"
	// Deterministic: the same schedule gives different results, random values aside.
	Deterministic Rule = "deterministic"
	// Stable: a key in Subject.Stable changes while its owner lives. With neither
	// Subject.Stable nor Subject.Owner: a fault or a restart changes a generated value.
	Stable Rule = "stable"
	// HistoryFree: edits of an owner or a source lead to other Secrets, metadata or
	// settings than a fresh start does.
	HistoryFree Rule = "history-free"
	// CrashSafe: faults change the final state, nothing would retry after one, or a
	// value that was never stored reaches another object.
	CrashSafe Rule = "crash-safe"
	// NoOrphans: a Secret outlives its owner, unless Subject.Retained says so.
	NoOrphans Rule = "no-orphans"
	// NoLeak: a Secret's value reaches metadata, an object of another kind, an
	// event, an error or a log.
	NoLeak Rule = "no-leak"
	// HandsOff: another actor's metadata, keys or Secrets are changed, or two owners
	// get the same Secret.
	HandsOff Rule = "hands-off"
	// ReadOnce: one reconcile acts on two versions of a source Secret.
	ReadOnce Rule = "read-once"
	// Notices: a change to a source Secret has no effect until the next poll or restart.
	Notices Rule = "notices"
	// Repairs: a Secret that someone deleted stays away, and nothing says why.
	Repairs Rule = "repairs"
	// NoFallback: a substitute is stored for what could not be read, even for a while.
	NoFallback Rule = "no-fallback"
	// Consistent: a certificate, a salted hash or a copy no longer fits what it was made from.
	Consistent Rule = "consistent"
)
