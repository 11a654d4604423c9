// Package webhookcert gives an operator's webhook server its certificate, and makes the API
// server trust it. It needs no cert-manager and no volume.
//
//	err := webhookcert.Setup(mgr, webhookcert.Options{
//		Service:    "app-webhook",
//		Validating: []string{"app-validating"},
//	})
//
// The replicas share a CA in one Secret. Each signs a short-lived certificate for itself, serves
// it from memory, and keeps the caBundle of the webhooks up to date. None has to be the leader.
//
// Two rules keep admission going while the CA is replaced, or after its Secret was deleted:
//
//   - A replica moves to a new CA only when that has been in every caBundle for [Options.Settle].
//     A replica that has no valid certificate takes the new CA at once, and is not ready until then.
//   - A CA leaves a caBundle only when every certificate that it may have signed has expired.
//
// docs/guide/webhooks.md has the role that this needs.
package webhookcert
