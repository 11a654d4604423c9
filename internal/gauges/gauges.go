// Package gauges reports the certificates and rotations in stored Secrets to Prometheus. It looks
// at the Secrets during a scrape, so it goes on when a reconcile fails, and ends with the Secret.
package gauges

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
)

var (
	expiryDesc = prometheus.NewDesc("secretkit_certificate_expiration_timestamp_seconds",
		"When the first of the certificates under a key expires.", []string{"secret_namespace", "secret_name", "key"}, nil)
	stageDesc = prometheus.NewDesc("secretkit_rotation_stage_duration_seconds",
		"How long a rotation has been in its stage.", []string{"secret_namespace", "secret_name", "key", "stage"}, nil)
	deadlineDesc = prometheus.NewDesc("secretkit_rotation_stage_deadline_timestamp_seconds",
		"When a rotation's stage counts as stalled.", []string{"secret_namespace", "secret_name", "key", "stage"}, nil)
)

const (
	// readBudget keeps a scrape short while the API server is slow. What cannot be read is reported
	// as it was last seen.
	readBudget = 3 * time.Second
	// cacheLag is how long a Secret with nothing to report is still looked at.
	cacheLag = time.Minute
)

// A Collector is a [prometheus.Collector] for the Secrets that it has been told of.
type Collector struct {
	mu      sync.Mutex
	watched map[client.ObjectKey]*watched

	scraping sync.Mutex
}

type watched struct {
	secrets live.Secrets
	at      time.Time // of the latest call to Watch
	facts   facts
}

// facts are what one version of a Secret has to report.
type facts struct {
	version   string
	expiries  map[string]time.Time
	rotations record.Rotations
}

// Watch reports on a Secret until it is gone, or has neither a certificate nor a rotation.
func (c *Collector) Watch(key client.ObjectKey, secrets live.Secrets) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched == nil {
		c.watched = map[client.ObjectKey]*watched{}
	}
	if c.watched[key] == nil {
		c.watched[key] = &watched{}
	}
	c.watched[key].secrets = secrets
	c.watched[key].at = time.Now()
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- expiryDesc
	descs <- stageDesc
	descs <- deadlineDesc
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	c.scraping.Lock()
	defer c.scraping.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), readBudget)
	defer cancel()
	for key, w := range c.snapshot() {
		secret, err := read(ctx, w.secrets, key)
		switch {
		case apierrors.IsNotFound(err):
			w.facts = facts{}
		case err == nil && (secret.ResourceVersion != w.facts.version || w.facts.version == ""):
			w.facts = factsOf(secret)
		}
		isEmpty := len(w.facts.expiries)+len(w.facts.rotations) == 0
		c.update(key, &w, apierrors.IsNotFound(err) || isEmpty && time.Since(w.at) > cacheLag)
		w.facts.report(key, metrics)
	}
}

func (c *Collector) snapshot() map[client.ObjectKey]watched {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make(map[client.ObjectKey]watched, len(c.watched))
	for key, w := range c.watched {
		all[key] = *w
	}
	return all
}

// update keeps the facts. It forgets the Secret only if no call has been made for it meanwhile.
func (c *Collector) update(key client.ObjectKey, seen *watched, forget bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.watched[key]; forget && w.at.Equal(seen.at) {
		delete(c.watched, key)
	} else {
		w.facts = seen.facts
	}
}

// read asks the API server after a cache miss, since the cache may leave the Secret out.
func read(ctx context.Context, secrets live.Secrets, key client.ObjectKey) (*corev1.Secret, error) {
	if cached := secrets.Cached(ctx, key); cached != nil {
		return cached, nil
	}
	return secrets.Get(ctx, key)
}

// factsOf looks only at the keys that the library manages.
func factsOf(secret *corev1.Secret) facts {
	f := facts{secret.ResourceVersion, map[string]time.Time{}, record.RotationsOf(secret.Annotations)}
	rec, _ := record.Read(secret)
	origins := record.Origins(secret)
	for key, value := range secret.Data {
		if origins[key].StageKey || !rec.Lists(key) {
			continue
		}
		if expires := firstExpiry(value); !expires.IsZero() {
			f.expiries[key] = expires
		}
	}
	return f
}

func firstExpiry(text []byte) (first time.Time) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			first = staging.Earliest(first, cert.NotAfter)
		}
	}
	return first
}

func (f *facts) report(secret client.ObjectKey, metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		if m, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, append([]string{secret.Namespace, secret.Name}, labels...)...); err == nil {
			metrics <- m
		}
	}
	for key, expires := range f.expiries {
		gauge(expiryDesc, float64(expires.Unix()), key)
	}
	for key, r := range f.rotations {
		gauge(stageDesc, max(time.Since(r.Since).Seconds(), 0), key, r.Stage)
		switch {
		case !r.Wait.Deadline.IsZero():
			gauge(deadlineDesc, float64(r.Wait.Deadline.Unix()), key, r.Stage)
		case r.Stage != record.Pending:
			gauge(deadlineDesc, float64(r.Since.Add(staging.StallAfter).Unix()), key, r.Stage)
		}
	}
}
