// Package harness searches for schedules under which an operator breaks a rule. Package
// secrettest exposes it to go test, and cmd/secretcheck runs it against a binary.
//
// This package chooses the schedules, and merges and shrinks the findings. Data flows one
// way through its subpackages:
//
//	input -> schedule -> execute (driver, cluster, actor) -> trace -> rule -> report
//
// The packages share these terms:
//   - An owner is a resource that the operator reconciles. A sample is an owner from the
//     user's manifests.
//   - A source is a Secret that someone else provides and the operator reads.
//   - The outside store is a system outside the cluster, such as Vault or a database, that
//     holds secret values.
//   - A schedule is a list of steps, such as reconciles, edits and faults. A run is one
//     execution of a schedule, and a trace is the record of a run.
//   - An operator has settled when further reconciles change nothing.
//   - A rule is a property that every operator should have. A finding is a violation of a
//     rule.
package harness
