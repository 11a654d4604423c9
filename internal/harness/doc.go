// Package harness searches for schedules under which an operator breaks a rule.
// Data moves one way, through the packages below this one:
//
//	input -> schedule -> execute (driver, cluster, actor) -> trace -> rule -> report
//
// This package chooses the schedules, merges the findings and shrinks them.
// secrettest is its front for go test, and cmd/secretcheck that for a binary.
package harness
