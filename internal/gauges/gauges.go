// Package gauges reports the certificates and rotations in stored Secrets to Prometheus. It looks
// at the Secrets during a scrape, so it goes on when a reconcile fails, and ends with the Secret.
package gauges

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"slices"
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
	expiry = newGauge("secretkit_certificate_expiration_timestamp_seconds",
		"When the first of the certificates under a key expires.", "secret_namespace", "secret_name", "key")
	stageDuration = newGauge("secretkit_rotation_stage_duration_seconds",
		"How long a rotation has been in its stage.", "secret_namespace", "secret_name", "key", "stage")
	stageDeadline = newGauge("secretkit_rotation_stage_deadline_timestamp_seconds",
		"When a rotation's stage counts as stalled.", "secret_namespace", "secret_name", "key", "stage")
	sweepKept = newGauge("secretkit_sweep_kept_secrets", "Secrets that the last sweep kept.", "reason")
)

// A gauge has the label secret_cluster only for a cluster other than the owners'.
type gauge struct{ home, away *prometheus.Desc }

func newGauge(name, help string, labels ...string) gauge {
	return gauge{prometheus.NewDesc(name, help, labels, nil), prometheus.NewDesc(name, help, append(slices.Clip(labels), "secret_cluster"), nil)}
}

func (g gauge) report(metrics chan<- prometheus.Metric, cluster string, value float64, labels ...string) {
	desc := g.home
	if cluster != "" {
		desc, labels = g.away, append(labels, cluster)
	}
	if m, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...); err == nil {
		metrics <- m
	}
}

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
	watched map[secretID]*watched

	kept sync.Map // the arguments of Swept

	scraping sync.Mutex
}

type secretID struct {
	client.ObjectKey
	cluster string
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
func (c *Collector) Watch(name client.ObjectKey, secrets live.Secrets) {
	key := secretID{name, secrets.Cluster()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched == nil {
		c.watched = map[secretID]*watched{}
	}
	if c.watched[key] == nil {
		c.watched[key] = &watched{}
	}
	c.watched[key].secrets = secrets
	c.watched[key].at = time.Now()
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, g := range []gauge{expiry, stageDuration, stageDeadline, sweepKept} {
		descs <- g.home
	}
}

// Swept sets how many Secrets the last sweep of a cluster has kept for each reason.
func (c *Collector) Swept(cluster string, kept map[string]int) { c.kept.Store(cluster, kept) }

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	c.scraping.Lock()
	defer c.scraping.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), readBudget)
	defer cancel()
	for cluster, kept := range c.kept.Range {
		for reason, n := range kept.(map[string]int) {
			sweepKept.report(metrics, cluster.(string), float64(n), reason)
		}
	}
	var clusters sync.WaitGroup
	for _, secrets := range c.byCluster() {
		clusters.Go(func() { c.collect(ctx, secrets, metrics) })
	}
	clusters.Wait()
}

func (c *Collector) collect(ctx context.Context, secrets map[secretID]watched, metrics chan<- prometheus.Metric) {
	for key, w := range secrets {
		secret, err := read(ctx, w.secrets, key.ObjectKey)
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

// byCluster keeps one that is slow from using up the others' time.
func (c *Collector) byCluster() map[string]map[secretID]watched {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := map[string]map[secretID]watched{}
	for key, w := range c.watched {
		if all[key.cluster] == nil {
			all[key.cluster] = map[secretID]watched{}
		}
		all[key.cluster][key] = *w
	}
	return all
}

// update keeps the facts. It forgets the Secret only if no call has been made for it meanwhile.
func (c *Collector) update(key secretID, seen *watched, forget bool) {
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

func (f *facts) report(secret secretID, metrics chan<- prometheus.Metric) {
	report := func(g gauge, value float64, labels ...string) {
		g.report(metrics, secret.cluster, value, append([]string{secret.Namespace, secret.Name}, labels...)...)
	}
	for key, expires := range f.expiries {
		report(expiry, float64(expires.Unix()), key)
	}
	for key, r := range f.rotations {
		report(stageDuration, max(time.Since(r.Since).Seconds(), 0), key, r.Stage)
		switch {
		case !r.Wait.Deadline.IsZero():
			report(stageDeadline, float64(r.Wait.Deadline.Unix()), key, r.Stage)
		case r.Stage != record.Pending:
			report(stageDeadline, float64(r.Since.Add(staging.StallAfter).Unix()), key, r.Stage)
		}
	}
}
