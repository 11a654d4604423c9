// Package workload plays Kubernetes' workload controllers and the kubelet, so
// that an operator which waits for a rollout or a Job can go on.
//
// [RollOut] is one step, in which every workload that can finish does.
// The package keeps no state, and its pods' names depend only on the workloads.
//
// It makes no ReplicaSets, ControllerRevisions or PersistentVolumeClaims: a pod's
// controller is the workload itself. Pods get no node and no IP address, so that
// an operator has nothing to dial.
package workload
