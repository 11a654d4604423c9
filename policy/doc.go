// Package policy decides, key by key, what may be written to a store of secrets.
// It does no I/O and imports no Kubernetes code, so the same gate serves a
// Secret, Vault or a file.
//
// Declare each key as an [Entry]. Under [None] a present value stays, whoever
// wrote it. Under [Replace] the key follows its [Source]. A [Generator] gives
// another value on every call, so it fills an absent key, and replaces one only
// under Replace and when one of the entry's [Triggers] is due.
//
// A Staged entry is replaced in steps, so that a server can learn a new password
// before its clients do, and forget the old one after them: see [Stage] and [Advance].
//
// secretkit.Writer calls [Decide] for you. Call it yourself for another store.
package policy
