// Package pgtest runs a real PostgreSQL server for a test, on Unix. It links no Kubernetes code.
package pgtest
