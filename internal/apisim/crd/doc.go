// Package crd handles custom resources as the API server does, given their
// CustomResourceDefinition. It prunes, defaults and validates them with the server's
// own code, and provides their merge types for server-side apply.
//
// The result of [Compile] is safe for concurrent use, and holds no channel, timer or
// goroutine. Parallel tests and testing/synctest bubbles can share it.
package crd
