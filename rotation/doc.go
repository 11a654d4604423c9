// Package rotation replaces a credential that is in use, with no failed login. Declare a
// [policy.Entry] with Staged set, and call [Drive] in every reconcile:
//
//	status, err := rotation.Drive(ctx, res, "password", rotation.Plan{
//		Accept: setServerPasswords,
//		Revoke: []rotation.Gate{rotation.RolledOut(res, clients, "db")},
//	})
//
// The servers accept the new value before any client gets it, and the old one until every gate in
// Revoke is open. All progress is stored on the Secret, so the operator can be killed at any point.
//
// # Force or abandon
//
// Each rotation has a name, which is in its [Status] and in the Secret's annotation
// secretkit/rotations. A person acts on it by annotating the Secret:
//
//	secretkit/force=NAME        skip the window and every gate; Accept still has to succeed
//	secretkit/force=NAME/STAGE  likewise for one stage: Pending, Proposed or Published
//	secretkit/abandon=NAME      drop the new value, which is possible until it is Published
//
// The next rotation has another name, so an annotation that is left behind does nothing.
package rotation
