package main

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var shared controlplane.Shared

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	defer shared.Stop()
	m.Run()
}

func must(b testing.TB, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// A wire counts the requests of a config.
type wire struct{ reads, writes atomic.Int64 }

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

func (w *wire) tap(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet {
				w.reads.Add(1)
			} else {
				w.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	return config
}

func (w *wire) reset() {
	w.reads.Store(0)
	w.writes.Store(0)
}

// loop benchmarks op, and reports its requests.
func (w *wire) loop(b *testing.B, op func() error) {
	w.reset()
	b.ReportAllocs()
	for b.Loop() {
		must(b, op())
	}
	b.ReportMetric(float64(w.reads.Load())/float64(b.N), "reads/op")
	b.ReportMetric(float64(w.writes.Load())/float64(b.N), "writes/op")
}
