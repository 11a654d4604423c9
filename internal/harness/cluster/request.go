package cluster

import (
	"net/http"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Request describes the target and the type of an HTTP request.
type Request struct {
	// ID is zero for discovery, and has no name for a list or a generated name.
	state.ID
	Write, Watch bool
	Subresource  string
}

// Describe returns the Request for req, whose body has been read into body.
func (c *Cluster) Describe(req *http.Request, body []byte) Request {
	t := c.targetOf(req)
	if req.Method == http.MethodPost && t.key.Name == "" {
		t.key.Name = nameIn(body)
	}
	return Request{ID: t.id(), Write: req.Method != http.MethodGet, Watch: t.verb == "watch", Subresource: t.subresource}
}

// SecretsCached records that the operator listed or watched the Secrets in a
// namespace, or in all namespaces if namespace is empty. Reads from its cache are not
// visible, so every Secret there that it did not create counts as read.
func (c *Cluster) SecretsCached(namespace string) {
	all := c.All()
	c.record.Count(func(s *trace.Stats) {
		s.TouchedSecret = true
		for _, stored := range all {
			if id := stored.Flat.ID; id.Kind == "Secret" && !stored.Made && (namespace == "" || namespace == id.Namespace) {
				s.Read[id] = true
			}
		}
	})
}
