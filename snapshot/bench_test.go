package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/snapshot"
)

func createMany(b *testing.B, count int, object func(i int) client.Object) {
	admin, errs := shared.Get(b).Client, make([]error, 8)
	var wg sync.WaitGroup
	for worker := range errs {
		wg.Go(func() {
			for i := worker; i < count && errs[worker] == nil; i += len(errs) {
				errs[worker] = admin.Create(b.Context(), object(i))
			}
		})
	}
	wg.Wait()
	must(b, errors.Join(errs...))
}

func BenchmarkMapping(b *testing.B) {
	plane := shared.Get(b)
	for _, count := range []int{100, 10_000} {
		ns := plane.Namespace(b)
		createMany(b, count, func(i int) client.Object { return referrer(ns, fmt.Sprint("r", i), fmt.Sprint("s", i)) })
		r := newRig(b, plane.Config, ns)
		src, err := r.watcher.Source(b.Context(), &corev1.ConfigMap{}, refsOf)
		must(b, err)
		stop := r.start()
		<-r.Elected()
		key := client.ObjectKey{Namespace: ns, Name: "s7"}

		b.Run(fmt.Sprint("index/", count), func(b *testing.B) {
			for b.Loop() {
				if found, err := snapshot.Referrers(b.Context(), src, key); len(found) != 1 {
					b.Fatal(found, err)
				}
			}
		})
		b.Run(fmt.Sprint("scan/", count), func(b *testing.B) {
			for b.Loop() {
				var all corev1.ConfigMapList
				err, found := r.GetCache().List(b.Context(), &all, client.UnsafeDisableDeepCopy), 0
				for i := range all.Items {
					if all.Items[i].Data["refs"] == key.Name {
						found++
					}
				}
				if found != 1 {
					b.Fatal(found, err)
				}
			}
		})
		stop()
	}
}

// peakHeap returns the most that any garbage collection during f found alive.
func peakHeap(f func()) (peak int64) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			metrics.Read(sample)
			peak = max(peak, int64(sample[0].Value.Uint64()))
		}
	})
	f()
	cancel()
	wg.Wait()
	return peak
}

func BenchmarkFirstList(b *testing.B) {
	const count = 5000
	plane := shared.Get(b)
	ns, payload := plane.Namespace(b), strings.Repeat("x", 16<<10)
	createMany(b, count, func(i int) client.Object {
		s := secret(ns, fmt.Sprint("s", i), "k", payload)
		s.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: payload}
		return s
	})
	for _, name := range []string{"watcher", "watcher-paged", "metadata", "typed"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r := newRig(b, plane.Config, ns)
				r.wire.noStream = name == "watcher-paged"
				stop := r.start()
				<-r.Elected()
				before := liveHeap()
				peak := peakHeap(func() {
					if strings.HasPrefix(name, "watcher") {
						r.probe(&corev1.ConfigMap{}, refsOf).synced()
						return
					}
					_, err := r.GetCache().GetInformer(b.Context(), inForm(name, "Secret", false).(client.Object))
					must(b, err)
				})
				after := liveHeap()
				b.ReportMetric(float64(after-before)/count, "B/Secret")
				b.ReportMetric(float64(max(peak, after)-before)/(1<<20), "peak-MiB")
				stop()
				if strings.HasPrefix(name, "watcher") {
					r.wire.wantListMode(b)
				}
			}
		})
	}
}
