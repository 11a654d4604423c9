// Package garbage does the work of Kubernetes' garbage collector and namespace
// controller, on demand and in a fixed order. [Run] does it on any [Cluster],
// and [Collect] on a real API server.
package garbage
