// Package ownership sets the owner of an object, and deletes Secrets that their owner does not
// need or that have lost their owner.
//
// [SetInheritedDataAndOwnership] sets the owner, labels and annotations of any object, in
// memory. secretkit.Writer calls it for Secrets. It takes over an existing unowned object only
// with Options.Adopt, and it never takes another owner's object.
//
// An owner reference cannot cross namespaces. For a Secret outside its owner's namespace or cluster, use
// [EnqueueOwner] to watch it, [Cleaner] to delete it in a finalizer, and [Sweeper] to delete
// it if the finalizer did not. Before each delete they check the reason for it against the API
// server, and the delete fails if the Secret has changed since that check.
//
// This package uses these terms:
//
//   - The record is the annotation secretkit/record. It stores the object's owner and the keys
//     that the library set.
//   - A manager is the name under which one controller writes to an object. See
//     Options.Manager. It is unrelated to controller-runtime's Manager.
//   - A predecessor is an earlier owner with the same kind, namespace and name but another
//     UID, as after a restore from backup.
//   - A clone is an object whose record was written for another object, such as a Secret that a
//     replicator made.
package ownership
