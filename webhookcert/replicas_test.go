package webhookcert_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

var replacements = flag.Int("replacements", 3, "how often the CA is replaced while replicas are killed")

// settle leaves an API server on a busy machine time to load a caBundle.
const settle = 1500 * time.Millisecond

func TestNoRequestFailsWhileReplicasAreKilled(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for certificates to expire")
	}
	w := newWorld(t)
	w.opts.Settle, w.opts.Lifetime = settle, 12*time.Second
	// The second replica is slow, so the two often disagree about the Secret.
	kinds := []podOptions{{}, {send: func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		time.Sleep(20 * time.Millisecond)
		return next.RoundTrip(req)
	}}}
	pods := []*pod{w.start(kinds[0]), w.start(kinds[1])}
	all := append([]*pod{}, pods...)
	eventually(t, "a pod is ready", pods[0].ready)
	eventually(t, "a request is admitted", w.admit)
	stop := w.stream(w.admit)

	random := rand.New(rand.NewPCG(1, 1))
	var nextKill time.Time
	killSometimes := func() {
		if i := random.IntN(2); time.Now().After(nextKill) && pods[1-i].ready() == nil {
			w.service.kill(pods[i])
			pods[i] = w.start(kinds[i])
			all = append(all, pods[i])
			nextKill = time.Now().Add(time.Duration(random.Int64N(int64(3 * settle))))
		}
	}
	// The last replacement is that of a deleted Secret.
	for round := range *replacements + 1 {
		old, asked := w.ca(), time.Now()
		if round%4 == 3 {
			w.deleteSecret()
		} else {
			w.askForCA(fmt.Sprint(round))
		}
		eventually(t, "a pod has served a request under the new CA", func() error {
			killSometimes()
			if err := w.replaced(old); err != nil {
				return err
			}
			return holds(count(all).cas[string(certificates(w.ca())[0].SubjectKeyId)])
		})
		// This API server loads a caBundle too quickly for a request to show that.
		if time.Since(asked) < settle {
			t.Error("the new CA was served before it had settled")
		}
	}
	eventually(t, "the old CAs have left, after ten renewals", func() error {
		killSometimes()
		if seen := count(all); seen.renewals < 10 {
			return fmt.Errorf("%d renewals", seen.renewals)
		}
		return w.trustOnly(w.ca())
	})

	requests, seen := stop(), count(all)
	t.Logf("%d requests, %d handshakes, %d renewals, %d CAs, %d kills", requests, seen.handshakes, seen.renewals, len(seen.cas), len(all)-2)
	if seen.handshakes < 2*requests {
		t.Errorf("%d handshakes for %d requests to two webhooks; connections are being reused", seen.handshakes, requests)
	}
	if want := *replacements + 2; len(seen.cas) != want {
		t.Errorf("the pods served certificates from %d CAs, want %d", len(seen.cas), want)
	}
}

type served struct {
	handshakes, renewals int
	cas                  map[string]bool
}

func count(pods []*pod) served {
	s := served{cas: map[string]bool{}}
	for _, p := range pods {
		p.locked(func() {
			s.handshakes += p.handshakes
			for i, leaf := range p.leaves {
				s.cas[string(leaf.AuthorityKeyId)] = true
				if i > 0 && bytes.Equal(leaf.AuthorityKeyId, p.leaves[i-1].AuthorityKeyId) {
					s.renewals++
				}
			}
		})
	}
	return s
}

func TestNewCAIsNotServedBeforeItHasSettled(t *testing.T) {
	w := newWorld(t)
	w.opts.Settle = time.Hour
	// A note from long ago lets the first CA count as settled.
	secret := w.blankSecret()
	secret.Data = newCA(t, time.Now())
	w.create(secret)
	old := w.ca()
	w.setBundles(append([]byte("# added 2020-01-01T00:00:00Z\n"), old...))
	running := w.startReady()

	w.deleteSecret()
	eventually(t, "there is a new CA", func() error { return w.replaced(old) })
	eventually(t, "it is in every caBundle", func() error { return w.trustOnly(old, w.ca()) })
	fresh := w.start(podOptions{})
	eventually(t, "a replica with nothing else serves it", func() error { return fresh.serves(w.host(), w.ca()) })
	w.wantUnready(fresh, "in every caBundle for 1h")
	must(t, running.serves(w.host(), old))
	must(t, running.ready())
}

// The other tests rely on a request failing in this case.
func TestRequestFailsIfTheCAIsNotInTheBundle(t *testing.T) {
	w := newWorld(t)
	p := w.startReady()
	eventually(t, "a request is admitted", w.admit)
	p.cut.Store(true)
	w.setBundles(newCA(t, time.Now())["ca.crt"])
	eventually(t, "a request fails for TLS", func() error {
		err := w.admit()
		return holds(err != nil && strings.Contains(err.Error(), "x509"))
	})
	p.cut.Store(false)
	eventually(t, "a request is admitted again", w.admit)
}

func TestReplicaThatHasLostContactOutlastsADeletedSecret(t *testing.T) {
	w := newWorld(t)
	w.opts.Settle = settle
	lost, other := w.start(podOptions{}), w.startReady()
	eventually(t, "both are ready", lost.ready)
	eventually(t, "a request is admitted", w.admit)
	old := w.ca()
	stop := w.stream(w.admit)
	lost.cut.Store(true)
	w.deleteSecret()
	// Only the caBundles and the replica that has lost contact still know the old CA.
	w.service.kill(other)
	other = w.startReady()
	w.awaitNewCA(old, other)
	must(t, lost.ready())
	must(t, lost.serves(w.host(), old))
	must(t, w.trustOnly(old, w.ca()))
	lost.cut.Store(false)
	w.awaitNewCA(old, lost)
	stop()
}

func TestPausedReplicaCannotWriteAnOldBundle(t *testing.T) {
	w := newWorld(t)
	paused, resume, answered := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var first sync.Once
	w.start(podOptions{send: func(req *http.Request, next http.RoundTripper) (res *http.Response, err error) {
		if req.Method != http.MethodPatch {
			return next.RoundTrip(req)
		}
		err = errors.New("the pod cannot repair its mistake")
		first.Do(func() {
			close(paused)
			select {
			case <-resume:
			case <-t.Context().Done():
			}
			res, err = next.RoundTrip(req.WithContext(t.Context())) //nolint:bodyclose // The caller gets the response.
			answered <- err
		})
		return res, err
	}})
	eventually(t, "the first write is paused", func() error { return closed(paused) })
	other, old := w.startReady(), w.ca()
	w.deleteSecret()
	w.awaitNewCA(old, other)
	other.stop()
	close(resume)
	must(t, <-answered)
	must(t, w.trustOnly(old, w.ca()))
}

func closed(c <-chan struct{}) error {
	select {
	case <-c:
		return nil
	default:
		return holds(false)
	}
}

func TestCacheSyncsThroughTheConversionWebhook(t *testing.T) {
	w := newWorld(t)
	w.opts.Settle = settle
	app := func(version string) *unstructured.Unstructured {
		obj := &unstructured.Unstructured{}
		obj.SetAPIVersion(w.ns + ".example.com/" + version)
		obj.SetKind("App")
		obj.SetNamespace(w.ns)
		obj.SetName("stored")
		return obj
	}
	eventually(t, "the CRD is served", func() error { return w.c.Create(t.Context(), app("v1")) })
	converts := func() error {
		return w.c.Get(context.Background(), client.ObjectKeyFromObject(app("v2")), app("v2"))
	}

	w.config = w.plane.Config // The cache lists Apps.
	var mgr manager.Manager
	p := w.start(podOptions{prepare: func(m manager.Manager) {
		mgr = m
		eventually(t, "the cache has an informer", func() error {
			_, err := mgr.GetCache().GetInformer(t.Context(), app("v2"))
			return err
		})
	}})
	eventually(t, "the manager is past its caches", func() error { return closed(mgr.Elected()) })
	must(t, mgr.GetCache().Get(t.Context(), client.ObjectKeyFromObject(app("v2")), app("v2")))

	eventually(t, "an App is converted", converts)
	stop := w.stream(converts)
	old := w.ca()
	w.deleteSecret()
	w.awaitNewCA(old, p)
	must(t, converts())
	stop()
}
