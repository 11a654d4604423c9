// Package kubetest tests kubeconfigs and templates with client-go and a real API server. The tests
// are not in package render, so that a module which imports only that needs no sums of Kubernetes'
// client.
package kubetest
