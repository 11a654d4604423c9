// Package secrettest finds common Secret bugs in any controller-runtime operator,
// inside go test and without a cluster.
//
//	secrettest.Check(t, secrettest.Subject{
//		Scheme:    scheme,
//		Manifests: []string{"../../config/crd/bases", "../../config/samples/db.yaml"},
//		Setup: func(mgr manager.Manager) error {
//			return (&Reconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
//		},
//	})
//
// [Check] runs the operator under a real manager on a simulated cluster. It tries
// many schedules, which are lists of steps such as edits, restarts, a lagging cache,
// failed calls, lost replies, crashes and restores. After each schedule it stops the
// faults, lets the operator finish its work, and checks each [Rule].
//
// A broken rule is reported as a [Finding], with the shortest steps that Check found
// for it. Reports never contain a Secret's value. To accept a known finding, copy
// its ID from the report into Subject.Ignore:
//
//	Ignore: []string{"history-free:Secret/<owner>-settings:data.DEBUG"},
//
// You do not have to declare random values, salts, UIDs or times. Check runs a
// schedule several times, and masks the values that never repeat.
//
// The operator does not have to use the rest of secretkit, and this package imports
// none of secretkit's packages for controllers. See docs/guide/testing.md for a guide, and
// docs/reference/rules.md for the rules and their exemptions.
package secrettest
