// Package gallery holds small reconcilers that each have one bug. Tests use them to
// measure what secrettest.Check finds.
//
// Each reconciler is a method of [Controller]. Setting Controller.Fixed selects its
// correct version, which must pass. The two versions differ only where the method
// reads that field. The reconcilers use controller-runtime and do not use secretkit.
package gallery
