// Package content looks inside values that are random as a whole: certificates,
// private keys and salted hashes.
package content
