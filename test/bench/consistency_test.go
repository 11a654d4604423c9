package main

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// This test is here because it needs a newer controller-runtime than the library requires.
func TestNothingWaitsForACacheThatFiltersTheSecretOut(t *testing.T) {
	r := newRig(t, 1, 0)
	ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
	defer cancel()
	config := shared.Get(t).Config
	informers, err := cache.New(config, ownership.CacheOptions())
	must(t, err)
	go func() { _ = informers.Start(r.ctx) }()
	informers.WaitForCacheSync(ctx)
	c, err := client.New(config, client.Options{Cache: &client.CacheOptions{Reader: informers, EnableReadYourWritesConsistency: new(true)}})
	must(t, err)
	w := secretkit.Writer{Client: c, Live: r.live}
	ensure := func(name string) {
		_, err := w.EnsureKeys(ctx, r.owner, secretkit.Keys{Name: name, Data: []policy.Entry{policy.Once("token", policy.Password(8))}})
		must(t, err)
	}

	must(t, r.live.Create(ctx, r.blank("theirs")))
	ensure("theirs")
	ensure("theirs")
	must(t, c.List(ctx, &corev1.SecretList{})) // The operator's own reads do not wait for our write,

	must(t, c.Create(ctx, r.blank("unlabelled"))) // and ours do not wait for the operator's.
	ensure("unlabelled")
	_, err = (&ownership.Cleaner{Client: c, Live: r.live}).Prune(ctx, r.owner, ownership.PruneOptions{})
	must(t, err)
	must(t, ctx.Err())
}
