// Package defaults fills in what the API server fills in when it decodes a
// workload or a Service. The values are those of Kubernetes 1.34.
package defaults
