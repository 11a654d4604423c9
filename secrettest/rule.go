package secrettest

// A Rule names a property that [Check] requires of an operator.
// docs/reference/rules.md lists the exemptions of each rule.
type Rule string

// The built-in rules. An operator has settled when it has no work left to do.
// [Subject] defines the terms owner, source and outside store.
const (
	// Converges is broken if the operator never settles, panics, keeps failing when
	// there are no faults, or never removes its finalizer. A reconcile.TerminalError
	// and a RequeueAfter count as settled.
	Converges Rule = "converges"
	// Quiet is broken if the operator keeps changing Secrets, pod templates or the
	// outside store after settling, or replaces pods when only metadata has changed.
	// A write that changes nothing does not count.
	Quiet Rule = "quiet"
	// Deterministic is broken if the same schedule produces results that differ in
	// more than their random values.
	Deterministic Rule = "deterministic"
	// Stable is broken if a fault or a restart changes a generated value, or if
	// anything changes a key in Subject.Stable while its owner exists.
	Stable Rule = "stable"
	// HistoryFree is broken if editing an owner or a source results in different
	// Secrets, metadata or settings than creating it in its edited form.
	HistoryFree Rule = "history-free"
	// CrashSafe is broken if faults change the final state, if nothing would retry
	// after a fault, or if a value that was never stored reaches another object.
	CrashSafe Rule = "crash-safe"
	// NoOrphans is broken if a Secret outlives its owner, unless Subject.Retained
	// selects the Secret.
	NoOrphans Rule = "no-orphans"
	// NoLeak is broken if a Secret's value appears in metadata, an object of another
	// kind, an event, an error or a log, or if an unsalted digest of a password does.
	NoLeak Rule = "no-leak"
	// HandsOff is broken if the operator changes metadata, keys or Secrets that
	// belong to other controllers or users, if two owners get the same Secret, or if a
	// Secret gets a GitOps tool's labels.
	HandsOff Rule = "hands-off"
	// ReadOnce is broken if one reconcile acts on two versions of a source Secret.
	ReadOnce Rule = "read-once"
	// Notices is broken if a change to a source Secret has no effect until the next
	// poll or restart.
	Notices Rule = "notices"
	// Repairs is broken if someone deletes one of the operator's Secrets, and the
	// operator neither recreates it nor reports why.
	Repairs Rule = "repairs"
	// NoFallback is broken if the operator stores a substitute for a value that it
	// could not read, even temporarily.
	NoFallback Rule = "no-fallback"
	// Consistent is broken if a certificate, a salted hash or a copy does not match
	// the current value of its input, or if a CA leaves a bundle while a pod still has
	// a certificate that it signed.
	Consistent Rule = "consistent"
	// Resolves is broken if a pod or a status refers to a Secret or a key that does not
	// exist, or if the operator ignores the name or the key that a spec gives.
	Resolves Rule = "resolves"
	// Readable is broken if the consumer of a URI, a settings file or a keystore does
	// not get the password back, or if a value is empty or garbled.
	Readable Rule = "readable"
	// Renews is broken if a certificate or a JWT that the operator has issued expires.
	Renews Rule = "renews"
	// ReachesPods is broken if pods keep an earlier value of a Secret in a variable or
	// a subPath mount.
	ReachesPods Rule = "reaches-pods"
	// Alike is broken if a label or an annotation from the owner misses some of its
	// Secrets.
	Alike Rule = "alike"
	// Permitted is broken if the operator needs a verb that its role lacks. It is
	// checked if Subject.Manifests has that role.
	Permitted Rule = "permitted"
	// Isolated is broken if an owner gets a password from another tenant's namespace.
	Isolated Rule = "isolated"
	// Restores is broken if an owner does not work after a restore, or if the operator
	// replaces a credential that was there before its owner.
	Restores Rule = "restores"
	// Upgrades is broken if an upgrade from Subject.Previous changes a credential,
	// leaves out a key, or replaces pods for no reason.
	Upgrades Rule = "upgrades"
)
