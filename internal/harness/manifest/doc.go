// Package manifest turns an operator's own files into inputs for the test
// harness.
//
// [Load] reads CustomResourceDefinitions and objects from YAML and JSON files.
// It reads values as kubectl does, refuses input that would otherwise be lost
// without a word, and never quotes a Secret's value in an error.
//
// [Edits] lists the small changes that a user could make to a custom resource,
// drawn from its schema.
package manifest
