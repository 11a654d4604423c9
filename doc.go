// Package secretkit writes Kubernetes Secrets so that a controller behaves the
// same on every run.
//
// Make a [NewWriter], declare a [Secret] and call [Writer.Ensure] on each reconcile. The Secret is
// created once, keeps its generated values, carries its owner's metadata, and is
// written only when something has changed. [Result.Stamp] then rolls pods when,
// and only when, its content does. [Result.Advance] takes a credential that is in use
// through a staged rotation. [Writer.EnsureObject] and [Writer.OwnConfig] extend the same
// guarantees to other kinds, and to server-side apply.
//
// A cache may say that there is nothing to do, and never more than that: every
// write, refusal and generated value follows a live read, and every write is
// locked to what was read. So any cache is safe, be it stale, filtered or absent.
// No value ever reaches an error, a log line, an event or metadata.
//
// The packages underneath also work alone:
//
//   - policy decides, key by key, what may be written
//   - pki declares a CA, its leaves and trust bundles
//   - render turns ordered settings into a file
//   - metadata merges, applies and prunes labels and annotations
//   - ownership sets owners, prunes, and sweeps orphans
//   - digest digests content, and stamps pod templates
//   - snapshot reads and watches Secrets that others own
//   - outcome turns an error into a condition and a retry
//   - secrettest finds Secret bugs in any reconciler
package secretkit
