package cluster

import (
	"net/http"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Request is what an HTTP request is for.
type Request struct {
	// ID is zero for discovery, and has no name for a list or a generated name.
	state.ID
	Write, Watch bool
	Subresource  string
}

// Describe tells what a request with that body is for.
func (c *Cluster) Describe(req *http.Request, body []byte) Request {
	t := c.targetOf(req.URL.Path)
	if req.Method == http.MethodPost && t.key.Name == "" {
		t.key.Name = nameIn(body)
	}
	return Request{ID: t.id(), Write: req.Method != http.MethodGet, Watch: isWatch(req), Subresource: t.subresource}
}

// Python's clients send "True".
func isWatch(req *http.Request) bool {
	watch := req.URL.Query().Get("watch")
	return strings.EqualFold(watch, "true") || watch == "1"
}

// SecretsCached records that the operator has listed or watched the Secrets of a
// namespace, or of all if that is empty. Which of them it then reads cannot be seen.
func (c *Cluster) SecretsCached(namespace string) {
	all := c.All()
	c.record.Count(func(s *trace.Stats) {
		s.TouchedSecret = true
		if s.Read == nil {
			s.Read = map[state.ID]bool{}
		}
		for _, stored := range all {
			if id := stored.Flat.ID; id.Kind == "Secret" && !stored.Made && (namespace == "" || namespace == id.Namespace) {
				s.Read[id] = true
			}
		}
	})
}
