package secrettest

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/execute"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Loaded returns the data that each running pod read from a Secret when it started, by the name
// of the pod. It has only the keys that the pod's env, envFrom and volumes select. A pod starts
// once every Secret and key that it requires exists.
//
// reader must be the one that Invariant.Check gets. Any other panics, which fails the test.
func Loaded(reader client.Reader, secret client.ObjectKey) map[string]map[string][]byte {
	pods := map[string]map[string][]byte{}
	for pod, loaded := range reader.(execute.Reader).World.Pods {
		data := map[string][]byte{}
		for p, value := range loaded {
			if key, _ := p.DataKey(); p.Namespace == secret.Namespace && p.Name == secret.Name {
				data[key] = []byte(value.Text)
				pods[pod.Name] = data
			}
		}
	}
	return pods
}

// Logins returns an invariant named "logins", which requires that a server accepts each pod that
// reads key from the Secret. accepts asks your fake server. It must accept what the pod has
// [Loaded], and the current values too, because a container that restarts reads them again.
//
// A new Secret is stored before the server learns of it, so the server may refuse it until the
// operator has settled. Pods that read an earlier Secret of the same name are left out.
func Logins(secret client.ObjectKey, key string, accepts func(data map[string][]byte) bool) Invariant {
	path := state.Path{ID: state.ID{Kind: "Secret", Namespace: secret.Namespace, Name: secret.Name}, Field: "data." + key}
	var run *trace.World // the last run in which the server accepted a pod
	var uid string       // the Secret that this pod had read
	return Invariant{Name: "logins", Check: func(_ context.Context, reader client.Reader) error {
		r := reader.(execute.Reader)
		stored, pods := r.World.Objects[path.ID], Loaded(r, secret)
		for _, name := range slices.Sorted(maps.Keys(pods)) {
			loaded, reads := r.World.Pods[state.ID{Kind: "Pod", Namespace: secret.Namespace, Name: name}][path]
			current := map[string][]byte{}
			for key := range pods[name] {
				current[key] = []byte(stored["data."+key])
			}
			switch {
			case !reads || loaded.UID != stored["uid"]:
			case accepts(pods[name]) && accepts(current):
				run, uid = r.World, loaded.UID
			case !r.Settled && (run != r.World || uid != loaded.UID):
			case !accepts(pods[name]):
				return fmt.Errorf("the server refuses the %q that pod %s has loaded from Secret %s", key, name, secret)
			default:
				return fmt.Errorf("the server refuses the %q that pod %s would load from Secret %s if it restarted", key, name, secret)
			}
		}
		return nil
	}}
}
