package sim_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/sim"
)

func TestAManagersTimeIsThatOfItsLastWrite(t *testing.T) {
	// The second cluster gets the answers that the field manager gave for the first.
	for _, year := range []int{2030, 2040} {
		now := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
		c := newCluster(t, sim.Options{Now: func() time.Time { return now }}).Client()
		s := secret("shop", "db")
		s.Data = map[string][]byte{"a": {0}, "b": {0}}
		must(t, c.Create(t.Context(), s, client.FieldOwner("one")))
		for _, step := range []struct {
			manager, key string
			want         map[string]int
		}{
			{"one", "a", map[string]int{"one": 1}},
			{"two", "b", map[string]int{"one": 1, "two": 2}},
			{"one", "a", map[string]int{"one": 3, "two": 2}},
		} {
			now = now.Add(time.Hour)
			s.Data[step.key][0]++
			must(t, c.Update(t.Context(), s, client.FieldOwner(step.manager)))
			hours := map[string]int{}
			for _, entry := range s.ManagedFields {
				hours[entry.Manager] = entry.Time.UTC().Hour() + entry.Time.UTC().Year() - year
			}
			if d := cmp.Diff(step.want, hours); d != "" {
				t.Errorf("hours after %s writes %s (-want +got):\n%s", step.manager, step.key, d)
			}
		}
	}
}
