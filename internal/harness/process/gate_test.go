package process

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/trace"
	"github.com/secretkit/secretkit/secrettest/sim"
)

func TestEachProcessFindsItsLockFree(t *testing.T) {
	server, err := cluster.Connect(nil, sim.Options{})
	if err != nil {
		t.Fatal(err)
	}
	c, err := server.Open(t.Context(), 0, time.Now, &trace.Recorder{})
	if err != nil {
		t.Fatal(err)
	}
	const lock = `{"metadata": {"name": "lock", "annotations": {"` + leaderAnnotation + `": "me"}}}`
	for range 2 {
		g, err := newGate(c)
		if err != nil {
			t.Fatal(err)
		}
		// No driver serves this gate, so a request that waited for one would never return.
		send := func(method, path, body string) int {
			req, _ := http.NewRequestWithContext(t.Context(), method, "http://sim.invalid"+path, strings.NewReader(body))
			req.Header.Set("Content-Type", "application/json")
			resp, err := g.RoundTrip(req)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			return resp.StatusCode
		}
		for _, path := range []string{"/apis/coordination.k8s.io/v1/namespaces/default/leases", "/api/v1/namespaces/default/configmaps"} {
			if created, read := send(http.MethodPost, path, lock), send(http.MethodGet, path+"/lock", ""); created != http.StatusCreated || read != http.StatusOK {
				t.Errorf("%s: the create gives %d, and the read %d", path, created, read)
			}
		}
	}
	if c.Changes() != 0 {
		t.Errorf("the run's cluster has %d changes", c.Changes())
	}
}
