// Package crd treats custom resources as the API server does, given their
// CustomResourceDefinition. It prunes, defaults and validates them with the
// server's own code, and says how server-side apply merges them.
//
// What [Compile] returns is safe for concurrent use, and holds no channel, timer
// or goroutine. Parallel tests and testing/synctest bubbles can share it.
package crd
