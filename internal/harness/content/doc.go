// Package content inspects values that differ each time they are generated:
// certificates, private keys and salted hashes.
package content
