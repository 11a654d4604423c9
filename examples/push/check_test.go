package main

import (
	"context"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/secrettest"
)

func subject(sample string) secrettest.Subject {
	store := &memoryStore{}
	return secrettest.Subject{
		Scheme:    newScheme(),
		Manifests: []string{"config/crd.yaml", sample, "config/role.yaml"},
		Setup: func(mgr manager.Manager) error {
			env := secrettest.EnvOf(mgr)
			faulty := faultyStore{store, env.ReadOutside, env.WriteOutside}
			return (&Reconciler{Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Store: faulty}).SetupWithManager(context.Background(), mgr)
		},
		Reset:  func() { *store = memoryStore{} },
		Probe:  store.values,
		Stable: []string{"password"},
	}
}

func TestSecrets(t *testing.T) {
	secrettest.Check(t, subject("config/sample.yaml"))
}

func TestSecretsWithASourceThatIsPushedOnce(t *testing.T) {
	s := subject("testdata/once.yaml")
	s.Never = []secrettest.Action{secrettest.EditOwner} // An edit could allow updates.
	secrettest.Check(t, s)
}

// values leaves out the record, which is history by design and has no consumer.
func (m *memoryStore) values() map[string][]byte {
	held := map[string][]byte{}
	for path, data := range m.paths {
		for key, value := range data {
			if key != recordKey {
				held[path+"/"+key] = value
			}
		}
	}
	return held
}
