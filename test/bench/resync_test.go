package main

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/sim"
)

// BenchmarkResync visits many Secrets in turn, each of its own owner. A real informer holds them,
// and is filled from the simulated cluster, which takes seconds where a real one takes minutes.
func BenchmarkResync(b *testing.B) {
	for _, count := range []int{3000, 30_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			cluster, err := sim.New(sim.Options{})
			must(b, err)
			r := &rig{ctx: b.Context(), cached: cluster.Client(), live: cluster.Client(), fields: fieldsOf(3, 16)}
			type visit struct {
				owner *corev1.ConfigMap
				names [2]string
			}
			visits, ways := make([]visit, count), r.ways()[:2]
			for i := range visits {
				r.owner = ownerIn("default", fmt.Sprint("db-", i))
				must(b, r.live.Create(r.ctx, r.owner))
				visits[i].owner = r.owner
				for j, w := range ways {
					visits[i].names[j] = fmt.Sprint(r.owner.Name, "-", j)
					must(b, w.keep(visits[i].names[j]))
				}
				r.readOwner(b)
			}
			informers, err := cache.New(cluster.Config(), cache.Options{})
			must(b, err)
			_, err = informers.GetInformer(r.ctx, &corev1.Secret{})
			must(b, err)
			go func() { _ = informers.Start(r.ctx) }()
			informers.WaitForCacheSync(r.ctx)
			r.cached, err = client.New(r.tap(cluster.Config()), client.Options{Cache: &client.CacheOptions{Reader: informers}})
			must(b, err)
			r.live, err = client.New(r.tap(cluster.Config()), client.Options{})
			must(b, err)

			for range 5 { // The two sides take turns.
				for j, w := range ways {
					b.Run(w.name, func(b *testing.B) {
						i := 0
						r.loop(b, func() error {
							i = (i + 1) % count
							r.owner = visits[i].owner
							return w.keep(visits[i].names[j])
						})
					})
				}
			}
		})
	}
}
