// Package snapshot reads and watches Secrets that a controller consumes but does not own. The
// resource that refers to such a Secret is called the referrer.
//
// A [Reader] lasts for one reconcile and fetches each object once, so the controller uses the
// same bytes that it verified. [Reader.Read] resolves and checks a list of references, and
// returns values only if every check passes. Package outcome turns its errors into a condition
// and a retry.
//
// A Secret in another namespace needs that namespace's [Consent].
//
// A [Watcher] enqueues every referrer of a Secret when that Secret changes, whoever owns it.
// The Watcher keeps only the name and version of each Secret in memory.
//
// No type in this package prints, logs or marshals a Secret's value, and no error quotes one.
package snapshot
