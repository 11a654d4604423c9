package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit/ownership"
)

// plant gives each owner 10 Secrets in another namespace, and deletes one owner
// in 100.
func plant(b *testing.B, owners int) (namespace string) {
	plane := shared.Get(b)
	home, namespace := plane.Namespace(b), plane.Namespace(b)
	one := func(i int) error {
		owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: fmt.Sprint("app-", i)}}
		errs := []error{plane.Client.Create(b.Context(), owner)}
		for j := range 10 {
			s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(owner.Name, "-", j)}}
			_, err := ownership.SetInheritedDataAndOwnership(owner, s, plane.Client.Scheme(), ownership.Options{})
			errs = append(errs, err, plane.Client.Create(b.Context(), s))
		}
		if i%100 == 0 {
			errs = append(errs, plane.Client.Delete(b.Context(), owner))
		}
		return errors.Join(errs...)
	}
	errs := make([]error, 8)
	var wg sync.WaitGroup
	for worker := range errs {
		wg.Go(func() {
			for i := worker; i < owners && errs[worker] == nil; i += len(errs) {
				errs[worker] = one(i)
			}
		})
	}
	wg.Wait()
	must(b, errors.Join(errs...))
	return namespace
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// Both sizes are stored before either is swept, and they take turns, so that
// the server is in the same state for both.
func BenchmarkSweep(b *testing.B) {
	small, large := plant(b, 100), plant(b, 1000)
	for range 5 {
		b.Run("1000", func(b *testing.B) { sweeps(b, small, 10) })
		b.Run("10000", func(b *testing.B) { sweeps(b, large, 100) })
	}
}

// sweeps makes dry runs, so that each has the same Secrets to check.
func sweeps(b *testing.B, namespace string, orphans int) {
	api, gets, afterPage := shared.Get(b).Client, 0, func() {}
	var inGets, inLists time.Duration
	add := func(total *time.Duration, start time.Time) { *total += time.Since(start) }
	sweeper := &ownership.Sweeper{
		Client: api, Owners: []client.Object{&corev1.ConfigMap{}}, Namespaces: []string{namespace}, MinAge: -1, DryRun: true,
		Live: interceptor.NewClient(api, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
				defer add(&inGets, time.Now())
				gets++
				return c.Get(ctx, key, obj, opts...)
			},
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
				defer runtime.KeepAlive(list)
				defer afterPage()
				defer add(&inLists, time.Now())
				return c.List(ctx, list, opts...)
			},
		}),
	}
	sweep := func() {
		if report, err := sweeper.Sweep(b.Context()); err != nil || len(report.Deleted) != orphans {
			b.Fatalf("got %d orphans, %v", len(report.Deleted), err)
		}
	}
	before, peak := liveHeap(), 0.0
	afterPage = func() { peak = max(peak, liveHeap()-before) }
	sweep()
	gets, inGets, inLists, afterPage = 0, 0, 0, func() {}
	for b.Loop() {
		sweep()
	}
	b.ReportMetric(float64(gets)/float64(b.N), "reads/op")
	b.ReportMetric(inGets.Seconds()*1000/float64(b.N), "read-ms/op")
	b.ReportMetric(inLists.Seconds()*1000/float64(b.N), "list-ms/op")
	b.ReportMetric(peak/(1<<20), "peak-MiB")
}
