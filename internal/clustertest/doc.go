// Package clustertest rotates passwords across two real API servers, under a real manager, while
// one of the servers is away.
//
//	export PATH=$(hack/tools.sh apiserver):$PATH
//	go test -v ./internal/clustertest
//
// That stops the second cluster's server once. With -clusters.long it also restarts the operator
// meanwhile, lets the server hang, and stops the home server. It then keeps each outage up for
// longer, retries at the default pace, and takes several minutes. Both forms log how long things
// took, and assert no duration.
package clustertest
