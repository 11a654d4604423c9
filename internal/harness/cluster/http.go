package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/secretkit/secretkit/internal/apisim/route"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Config returns the configuration with which the operator reaches the cluster over
// HTTP. Its requests get the same faults as those of [Cluster.Client], and its
// watches can lag.
func (c *Cluster) Config() *rest.Config {
	host, inner := c.backend.transport()
	return &rest.Config{Host: host, Transport: proxy{c, inner, true}, QPS: -1, WarningHandler: rest.NoWarnings{}}
}

// InformerClient returns the HTTP client for a manager's cache. Its watches can lag.
// Its lists do not count as calls of the running reconcile, and get no faults.
func (c *Cluster) InformerClient() *http.Client {
	_, inner := c.backend.transport()
	return &http.Client{Transport: proxy{c, inner, false}}
}

type proxy struct {
	cluster *Cluster
	inner   http.RoundTripper
	faults  bool
}

// A target is the object or collection in a request's path. It is zero for discovery.
type target struct {
	ref
	verb, subresource string
}

func (c *Cluster) targetOf(req *http.Request) (t target) {
	to, ok := route.Of(req)
	if !ok {
		return t
	}
	t = target{verb: to.Verb, subresource: to.Subresource}
	t.key.Namespace = to.Namespace
	t.key.Name = to.Name
	if gvk, ok := c.server.kinds.Load(to.Resource); ok {
		t.gvk = gvk.(schema.GroupVersionKind)
	} else if gvk, err := c.backend.client().RESTMapper().KindFor(to.Resource); err == nil {
		c.server.kinds.Store(to.Resource, gvk)
		t.gvk = gvk
	}
	return t
}

func (p proxy) RoundTrip(req *http.Request) (*http.Response, error) {
	t := p.cluster.targetOf(req)
	switch {
	case req.Method != http.MethodGet:
		return p.write(req, t)
	case t.verb == "watch":
		opened := p.cluster.Changes()
		resp, err := p.inner.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusOK {
			resp.Body = delayedWatch{resp.Body, req.Context(), p.cluster, t.id().Kind, opened}
		}
		return resp, err
	case p.faults:
		return p.read(req, t)
	}
	return p.inner.RoundTrip(req)
}

func (p proxy) read(req *http.Request, t target) (*http.Response, error) {
	kind := t.id().Kind
	var err error
	if kind == "" {
		err = p.cluster.admitRead("request for "+req.URL.Path, state.ID{})
	} else {
		err = p.cluster.admitGet(kind, t.key)
	}
	if err != nil {
		return respondError(req, err)
	}
	if kind != "Secret" {
		return p.inner.RoundTrip(req)
	}
	resp, body, err := p.send(req)
	if err == nil && resp.StatusCode == http.StatusOK {
		if obj := decode(body); obj != nil {
			p.cluster.recordRead(obj)
		}
	}
	return resp, err
}

// send makes a request and reads the whole response.
func (p proxy) send(req *http.Request) (*http.Response, []byte, error) {
	resp, err := p.inner.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, body, nil
}

func (p proxy) write(req *http.Request, t target) (*http.Response, error) {
	var body []byte
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
	}
	req = req.Clone(req.Context())
	req.Body = io.NopCloser(bytes.NewReader(body))
	if t.id().Kind == "Event" {
		return p.event(req, body)
	}
	w := write{verb: verbOf(req, t), ref: t.ref, dryRun: req.URL.Query().Has("dryRun")}
	switch w.verb {
	case "create":
		w.ref.key.Name = nameIn(body)
	case "delete": // Its options are in the body, as JSON or protobuf.
		w.dryRun = w.dryRun || dryRunIn(body)
	}
	w.data = func() map[string][]byte {
		secret, ok := decode(body).(*corev1.Secret)
		if !ok {
			secret = &corev1.Secret{}
			_ = yaml.Unmarshal(body, secret) // A JSON patch does not decode, and adds no data.
		}
		return DataOf(secret)
	}
	var resp *http.Response
	var sendErr error
	w.send = func(bool) (string, error) {
		var reply []byte
		resp, reply, sendErr = p.send(req) //nolint:bodyclose // The body is in memory and is returned to the caller.
		if sendErr == nil && resp.StatusCode >= http.StatusBadRequest {
			status := metav1.Status{Code: int32(resp.StatusCode)}
			if decoded, ok := decode(reply).(*metav1.Status); ok {
				status = *decoded
			}
			sendErr = &apierrors.StatusError{ErrStatus: status}
		}
		if sendErr != nil || w.verb != "create" || w.ref.key.Name != "" {
			return "", sendErr
		}
		return nameIn(reply), nil
	}
	if err := p.cluster.write(w); err != nil && (resp == nil || !errors.Is(err, sendErr)) {
		return respondError(req, err)
	}
	return resp, nil
}

func verbOf(req *http.Request, t target) string {
	verb := strings.TrimSuffix(t.verb, "collection")
	if strings.Contains(req.Header.Get("Content-Type"), "apply-patch") {
		verb = "apply"
	}
	return strings.TrimSpace(t.subresource + " " + verb)
}

// event records an Event in the trace without storing it. An event recorder writes
// from its own goroutine, so storing Events would make resource versions and call
// counts depend on the Go scheduler. The patch for a repeated Event gets NotFound,
// and the recorder then creates a new Event.
func (p proxy) event(req *http.Request, body []byte) (*http.Response, error) {
	if req.Method != http.MethodPost {
		return respondError(req, apierrors.NewNotFound(corev1.Resource("events"), ""))
	}
	if event, ok := decode(body).(interface {
		runtime.Object
		metav1.Object
	}); ok {
		var text []string
		flat := state.Flatten(event)
		for _, d := range state.Between(state.Object{}, flat) {
			if d.Field == "message" || d.Field == "note" || d.Field == "action" || strings.HasPrefix(d.Field, "annotations.") {
				text = append(text, d.B)
			}
		}
		p.cluster.record.Add(trace.NewEvent(flat.Fields["type"], flat.Fields["reason"], strings.Join(text, " ")))
	}
	return respond(req, http.StatusCreated, req.Header.Get("Content-Type"), body), nil
}

// decode returns a built-in object from JSON or protobuf, or nil.
func decode(body []byte) runtime.Object {
	obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return nil
	}
	return obj
}

func nameIn(body []byte) string {
	var partial metav1.PartialObjectMetadata
	if json.Unmarshal(body, &partial) == nil {
		return partial.Name
	}
	if obj, ok := decode(body).(metav1.Object); ok {
		return obj.GetName()
	}
	return ""
}

func dryRunIn(body []byte) bool {
	options, ok := decode(body).(*metav1.DeleteOptions)
	if !ok {
		options = &metav1.DeleteOptions{}
		_ = json.Unmarshal(body, options) // The server rejects a body that does not decode.
	}
	return len(options.DryRun) > 0
}

// respondError returns a response with err's API status, or err itself if it has
// none.
func respondError(req *http.Request, err error) (*http.Response, error) {
	var known *apierrors.StatusError
	if !errors.As(err, &known) {
		return nil, err
	}
	status := known.ErrStatus
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	body, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	return respond(req, int(status.Code), runtime.ContentTypeJSON, body), nil
}

func respond(req *http.Request, code int, contentType string, body []byte) *http.Response {
	return &http.Response{
		Status: http.StatusText(code), StatusCode: code, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {contentType}}, Request: req,
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
}
