// Package secretkit creates and updates Kubernetes Secrets from a controller.
//
// Create a [Writer] with [NewWriter], and call [Writer.Ensure] on every reconcile:
//
//	res, err := writer.Ensure(ctx, db, secretkit.Secret{
//		Name: db.Name + "-app",
//		Data: []policy.Entry{
//			policy.Once("password", policy.Password(32)),
//			policy.Always("host", policy.Text("db.shop.svc")),
//		},
//	})
//	if err != nil {
//		return err
//	}
//	changed, err := res.Stamp(ctx, &deployment.Spec.Template, "app")
//
// Ensure creates the Secret once, keeps its generated values, and sets its owner, labels
// and annotations. It writes only when something has changed. [Result.Stamp] sets a rollout
// annotation on a pod template, so that the pods roll when, and only when, the Secret's
// content changes.
//
// Package rotation replaces a credential that is in use, with no failed login.
// [Writer.EnsureObject] gives the same guarantees for other kinds, and [Writer.OwnConfig]
// for server-side apply. [Writer.EnsureCopy] copies a Secret from another namespace, and [Writer.In]
// writes to another cluster.
//
// # Guarantees
//
// A Writer uses the cache only to find out that there is nothing to do. Before it writes,
// rejects a change or generates a value, it reads from the API server. Every update is
// conditional on the UID and resourceVersion from that read. It is therefore safe to use a
// cache that is stale or filtered, or no cache at all.
//
// A password or CA that has been deleted is not generated again; see [ErrCredentialLost].
// Secret values never appear in errors, logs, events or metadata.
//
// # Terms
//
//   - The owner is the resource that you are reconciling.
//   - An entry, a [policy.Entry], declares a data key, where its value comes from, and when
//     the value may be replaced.
//   - A live read is an uncached read from the API server.
//   - A stamp is a rollout annotation: a digest of Secret content on a pod template.
//   - The record is the annotation secretkit/record. It lists the labels, annotations and
//     data keys that the library manages on an object.
//   - The salt is a random value in the record. Digests are keyed with it, so that
//     publishing one does not help anyone guess a value.
//   - A manager is a name that distinguishes controllers that write to the same object. It
//     is not a controller-runtime Manager or a Kubernetes field manager.
//
// # Packages
//
// The other packages also work without a Writer:
//
//   - [policy] decides which keys may be written.
//   - pki declares a CA, leaf certificates and trust bundles.
//   - webhookcert gives the operator's webhook server its certificate.
//   - render turns ordered settings into a configuration file.
//   - [metadata] merges, applies and prunes labels and annotations.
//   - [ownership] sets owners, prunes Secrets, and deletes orphaned ones.
//   - [digest] computes content digests and stamps pod templates.
//   - [snapshot] reads and watches Secrets that others own, and asks for their consent.
//   - outcome turns an error into a status condition and a retry.
//   - secrettest finds Secret bugs in any reconciler.
package secretkit
