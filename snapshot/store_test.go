package snapshot_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first only demotes what pools hold
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func kubectlApply(t *testing.T, ns string, count int) {
	kubectl, dir := controlplane.Program(t, "kubectl"), t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	must(t, os.WriteFile(kubeconfig, shared.Get(t).Env.KubeConfig, 0o600))
	var wg sync.WaitGroup
	for from := 0; from < count; from += 125 { // a batch fits in kubectl's burst of requests
		var manifests bytes.Buffer
		for i := from; i < min(from+125, count); i++ {
			fmt.Fprintf(&manifests, `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s%d"},"stringData":{"%s":"%s"}}`, i, marker, strings.Repeat(marker, 300))
		}
		cmd := exec.CommandContext(t.Context(), kubectl, "--kubeconfig", kubeconfig, "--cache-dir", dir, "-n", ns, "apply", "--validate=false", "-f", "-")
		cmd.Stdin = &manifests
		wg.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("kubectl: %v: %s", err, out)
			}
		})
	}
	wg.Wait()
}

func TestForeignSecretsLeaveNoPayloadInTheWatcher(t *testing.T) {
	const count = 1000
	plane := shared.Get(t)
	ns := plane.Namespace(t)
	check := func(t *testing.T, r *rig) {
		eventually(t, "all Secrets are cached", func() bool { return len(r.watcher.Cached()) == count })
		if cached := fmt.Sprint(r.watcher.Cached()); strings.Contains(cached, marker) || !strings.Contains(cached, "s999") {
			t.Errorf("the cache holds %.300s", cached)
		}
	}

	t.Run("events", func(t *testing.T) {
		r := newRig(t, plane.Config, ns)
		p := r.probe(&corev1.ConfigMap{}, refsOf)
		r.start()
		p.synced()
		kubectlApply(t, ns, count)
		check(t, r)

		plain := inForm("metadata", "Secret", false).(*metav1.PartialObjectMetadata)
		must(t, r.GetClient().Get(t.Context(), client.ObjectKey{Namespace: ns, Name: "s0"}, plain))
		if !strings.Contains(fmt.Sprint(plain.Annotations), marker) {
			t.Error("a plain metadata informer lacks the marker too, so this test shows nothing")
		}
	})
	inBothListModes(t, func(t *testing.T, noStream bool) {
		r := newRig(t, plane.Config, ns)
		r.wire.noStream = noStream
		r.start()
		<-r.Elected()
		before := liveHeap()
		r.probe(&corev1.ConfigMap{}, refsOf).synced()
		check(t, r)
		r.wire.wantListMode(t)

		// Each payload is over 3 KiB, so this also finds a copy kept anywhere else.
		each := (liveHeap() - before) / count
		t.Logf("%d bytes of heap for each Secret, the controller included", each)
		if each > 1024 {
			t.Errorf("%d bytes of heap for each Secret, want at most 1024", each)
		}
		if pages := r.wire.count(func(req *http.Request) bool { return !isWatch(req) }); noStream && pages != 4 {
			t.Errorf("listed in %d pages, want 4", pages)
		}
	})
}
