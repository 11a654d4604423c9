// Package digest detects changes in content. [Of] and [Keyed] compute the digest of a Secret's
// data. [Stamp] writes a digest to a rollout annotation (a stamp) on a pod template, so that
// pods roll exactly when the content changes. [Baselines] stores in a resource's status the
// digests of the content that the resource consumes.
//
// The digest format never changes, because a new format would restart every pod.
//
// WARNING: anyone who sees a plain digest of a weak password can guess the password offline.
// Use [Keyed] for any digest that is stored outside the Secret.
package digest
