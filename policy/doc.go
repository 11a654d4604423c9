// Package policy decides which keys of a Secret may be written, and with which values.
//
// Declare each key as an [Entry]:
//
//	entries := []policy.Entry{
//		// Generated once, and never changed.
//		policy.Once("password", policy.Password(32)),
//		// Updated whenever host changes.
//		policy.Always("host", policy.Text(host)),
//		// Generated again whenever the annotation changes.
//		policy.Rotating("api-key", policy.Hex(32), policy.Triggers{
//			Token: policy.Text(app.Annotations["example.com/rotate"]),
//		}),
//	}
//
// Pass the entries to secretkit.Writer, which calls [Decide] for you. This package does no
// I/O and imports no Kubernetes code, so you can also call Decide yourself for another
// store, such as Vault or a file.
//
// # Update policies
//
// An entry gets its value from a [Source], which returns the same value on every call, or
// from a [Generator], which returns a new one. A missing key is always created. The entry's
// [Update] policy decides what happens to an existing value:
//
//   - Under [None], the value is kept, whoever wrote it.
//   - Under [Replace], the value is kept equal to its Source. If the entry has a Generator
//     or [Triggers], the value is replaced only when a trigger fires.
//
// # Staged rotation
//
// An entry with [Entry.Staged] set is replaced in stages. A server can then accept a new
// password before its clients use it, and revoke the old one after they have stopped. See
// [Stage] and [Advance].
package policy
