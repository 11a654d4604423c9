// Package workload simulates Kubernetes' workload controllers and the kubelet, so
// that an operator that waits for a rollout or a Job can continue.
//
// One call of [RollOut] finishes every workload that can finish. The package keeps no
// state, and pod names depend only on the workloads.
//
// It creates no ReplicaSets, ControllerRevisions or PersistentVolumeClaims, so a
// pod's controller is the workload itself. Pods get no node and no IP address, so an
// operator has no address to connect to.
package workload
