// Package defaults sets the defaults that the API server sets when it decodes a
// workload or a Service. The values are those of Kubernetes 1.34.
package defaults
