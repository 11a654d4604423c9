// Package passwd declares salted password hashes, each as one [policy.Entry]. It does no I/O and
// imports no Kubernetes code.
//
//	entries := []policy.Entry{
//		policy.Once("password", policy.Password(32)),
//		passwd.Bcrypt("hash", "password"),
//	}
//
// [File] is for hashes that are part of a larger value, or whose password is stored elsewhere.
//
// A hash is made again only when it no longer fits the password. One that was adopted or edited is
// verified once, and kept if it is right, whatever its cost or salt. After that a reconcile
// computes no password hash.
//
// During a staged rotation, the hash is that of the current password. A password that a scheme
// refuses is not stored, or proposed. Errors never quote a password or a hash.
package passwd
