// Package pki declares a CA, its leaf certificates and a trust bundle, each as one
// policy.Entry. It does no I/O and imports no Kubernetes code.
//
// Store a [CA] in a Secret that no pod mounts. Give the result to an [Issuer], and store
// each [Issuer.Leaf] beside an [Issuer.Bundle] in the Secret of its peer.
//
// A CA is renewed under the same key, which disturbs no peer. It is replaced in stages:
//
//   - While Proposed, bundles hold both CAs and the old one signs. End that stage once
//     every peer has loaded its bundle.
//   - While Published, the new CA signs, so each leaf is reissued. End that stage once
//     every peer has loaded its leaf. The bundles then drop the old CA.
//
// New keys are ECDSA on P-256. No error quotes a key or a certificate.
package pki
