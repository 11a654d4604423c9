// Package sim provides an in-memory Kubernetes API server for unit tests that should
// fail where a real cluster would.
//
// Use it in place of controller-runtime's fake client:
//
//	cluster, err := sim.New(sim.Options{Scheme: scheme})
//	if err != nil {
//		t.Fatal(err)
//	}
//	r := &AppReconciler{Client: cluster.Client()}
//
// It simulates behaviour that the fake client leaves out and that Secret bugs depend
// on: UIDs, stringData, immutability, validation, preconditions, generations, no-op
// writes, garbage collection and stale reads ([Cluster.At]). To run a real
// controller-runtime manager against it, use [Cluster.Config].
//
// A [Cluster] is deterministic. UIDs, generated names, resource versions and list
// order depend only on the sequence of calls. Nothing runs in the background, so the
// dependents of a deleted owner remain until you call [Cluster.CollectGarbage].
//
// See docs/reference/simulated-cluster.md for what is not simulated.
package sim
