// Package secrettest finds the usual Secret bugs in any controller-runtime
// operator, in seconds, inside go test, and with no cluster.
//
//	secrettest.Check(t, secrettest.Subject{
//		Scheme:    scheme,
//		Manifests: []string{"../../config/crd/bases", "../../config/samples/db.yaml"},
//		Setup: func(mgr manager.Manager) error {
//			return (&Reconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
//		},
//	})
//
// [Check] runs the operator under a real manager, through schedules of edits,
// restarts, a lagging cache, failed calls, lost replies, crashes and restores.
// Then faults stop, and it checks each [Rule]. Each [Finding] has the shortest
// steps found, and no Secret's value.
//
// Random values, salts, UIDs and times need no declaring: Check runs a schedule
// several times, and masks what never comes back.
//
// The package imports none of secretkit's packages for controllers, and the
// operator need not either. docs/testing.md is the manual.
package secrettest
