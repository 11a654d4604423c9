package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/secrettest/sim"
	"github.com/secretkit/secretkit/snapshot"
)

var realServer = flag.Bool("copies.real", false, "keep the copies on a real API server, and not on the simulated cluster")

// tenants holds two ways to keep a pull secret in many namespaces.
type tenants struct {
	wire
	ctx          context.Context
	cached, live client.Client
	writer       *secretkit.Writer
	owner        *corev1.ConfigMap
	source       *corev1.Secret
	namespaces   []string
}

// pullSecret has logins for three registries, in about 1 KiB.
func pullSecret(namespace, sharedWith string) *corev1.Secret {
	var auths [][]byte
	for _, registry := range []string{"registry", "mirror", "staging"} {
		user, token := "robot$platform+pull", rand.Text()+rand.Text()+rand.Text()+rand.Text()
		auths = append(auths, fmt.Appendf(nil, `"%s.example.com":{"username":%q,"password":%q,"auth":%q}`,
			registry, user, token, base64.StdEncoding.EncodeToString([]byte(user+":"+token))))
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "registries", Annotations: map[string]string{snapshot.SharedWith: sharedWith}},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: fmt.Appendf(nil, `{"auths":{%s}}`, bytes.Join(auths, []byte(",")))},
	}
}

// newTenants returns once both ways have made their copies, and a real informer holds them.
func newTenants(b testing.TB, count int) *tenants {
	cluster, err := sim.New(sim.Options{})
	must(b, err)
	admin, config := cluster.Client(), cluster.Config()
	if *realServer {
		admin, config = shared.Get(b).Client, shared.Get(b).Config
	}
	f := &tenants{ctx: b.Context(), cached: admin, live: admin, writer: &secretkit.Writer{Client: admin, Live: admin}}
	for range count + 2 {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("team-%x", rand.Text()[:8])}}
		must(b, admin.Create(f.ctx, namespace))
		f.namespaces = append(f.namespaces, namespace.Name)
	}
	f.owner, f.source = ownerIn(f.namespaces[count], "pull"), pullSecret(f.namespaces[count+1], f.namespaces[count])
	f.namespaces = f.namespaces[:count]
	must(b, admin.Create(f.ctx, f.owner))
	must(b, admin.Create(f.ctx, f.source))
	for _, w := range f.ways() {
		must(b, w.keep(w.name))
	}

	informers, err := cache.New(config, cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ReaderFailOnMissingInformer: true})
	must(b, err)
	_, err = informers.GetInformer(f.ctx, &corev1.Secret{})
	must(b, err)
	go func() { _ = informers.Start(f.ctx) }()
	informers.WaitForCacheSync(f.ctx)
	f.cached, err = client.New(f.tap(config), client.Options{Mapper: admin.RESTMapper(), Cache: &client.CacheOptions{Reader: informers}})
	must(b, err)
	f.live, err = client.New(f.tap(config), client.Options{Mapper: admin.RESTMapper()})
	must(b, err)
	f.writer = &secretkit.Writer{Client: f.cached, Live: f.live}
	return f
}

// ways names each way after its copies.
func (f *tenants) ways() []way {
	return []way{{"library", f.ensureCopies}, {"loop", f.createOrUpdateEach}}
}

func (f *tenants) ensureCopies(name string) error {
	want := secretkit.Copy{Name: name, From: client.ObjectKeyFromObject(f.source), Consent: snapshot.ByAnnotation}
	results, err := f.writer.EnsureCopies(f.ctx, f.owner, want, f.namespaces)
	if err == nil && len(results) != len(f.namespaces) {
		return fmt.Errorf("%d results for %d namespaces", len(results), len(f.namespaces))
	}
	return err
}

// createOrUpdateEach is the usual loop. It takes the source from the cache, and asks for no consent.
func (f *tenants) createOrUpdateEach(name string) error {
	const label = "example.com/copied-for"
	source := &corev1.Secret{}
	if err := f.cached.Get(f.ctx, client.ObjectKeyFromObject(f.source), source); err != nil {
		return err
	}
	for _, namespace := range f.namespaces {
		s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		_, err := controllerutil.CreateOrUpdate(f.ctx, f.cached, s, func() error {
			metav1.SetMetaDataLabel(&s.ObjectMeta, label, string(f.owner.UID))
			s.Type, s.Data = source.Type, source.Data
			return nil
		})
		if err != nil {
			return err
		}
	}
	var copies corev1.SecretList
	if err := f.cached.List(f.ctx, &copies, client.MatchingLabels{label: string(f.owner.UID)}); err != nil {
		return err
	}
	wanted := sets.New(f.namespaces...)
	for i := range copies.Items {
		if s := &copies.Items[i]; !wanted.Has(s.Namespace) {
			if err := client.IgnoreNotFound(f.cached.Delete(f.ctx, s)); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestIdleCopiesToAThousandNamespacesCostOneRequest(t *testing.T) {
	f := newTenants(t, 1000)
	for _, call := range []string{"the first call of a new Writer", "a later call"} {
		f.reset()
		must(t, f.ensureCopies("library"))
		if f.reads.Load() != 1 || f.writes.Load() != 0 {
			t.Errorf("%s: %d reads and %d writes, want only the read of the source", call, f.reads.Load(), f.writes.Load())
		}
	}
}

func TestBothWaysOfCopyingDoTheSameWork(t *testing.T) {
	f := newTenants(t, 3)
	dropped := f.namespaces[0]
	f.namespaces = f.namespaces[1:]
	for _, w := range f.ways() {
		must(t, w.keep(w.name))
		for _, namespace := range append([]string{dropped}, f.namespaces...) {
			s := &corev1.Secret{}
			must(t, client.IgnoreNotFound(f.live.Get(f.ctx, client.ObjectKey{Namespace: namespace, Name: w.name}, s)))
			if isCopy := s.Type == f.source.Type && maps.EqualFunc(s.Data, f.source.Data, bytes.Equal); isCopy == (namespace == dropped) {
				t.Errorf("%s: namespace %s has a copy: %t", w.name, namespace, isCopy)
			}
		}
	}
}

// cpuTime includes the garbage collector's work on other cores, and no wait for a busy machine.
func cpuTime(b testing.TB) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkCopies(b *testing.B) {
	for _, count := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			f := newTenants(b, count)
			for range 5 { // The two sides take turns.
				for _, w := range f.ways() {
					b.Run(w.name, func(b *testing.B) {
						before := cpuTime(b)
						f.loop(b, func() error { return w.keep(w.name) })
						b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
					})
				}
			}
		})
	}
}
