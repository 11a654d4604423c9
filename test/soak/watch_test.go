//go:build soak && linux

package soak

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// A etcdWatch feeds a checker straight from etcd. Through the API server it would
// miss versions at each restart, and lose the order between kinds.
type etcdWatch struct {
	mu sync.Mutex
	*checker
	lastSeen time.Time
}

type keyValue struct{ Key, Value []byte }

func watchEtcd(t *testing.T, url string) *etcdWatch {
	create, err := json.Marshal(map[string]any{"create_request": map[string]any{
		"key": []byte("/registry/"), "range_end": []byte("/registry0"), "start_revision": 1, "prev_kv": true,
	}})
	must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v3/watch", bytes.NewReader(create))
	must(t, err)
	w := &etcdWatch{checker: newChecker()}
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := w.follow(request); t.Context().Err() == nil {
			t.Errorf("the watch of etcd ended: %v", err)
		}
	})
	t.Cleanup(wg.Wait)
	return w
}

func (w *etcdWatch) follow(request *http.Request) error {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for stream := json.NewDecoder(response.Body); ; {
		var message struct {
			Result struct {
				Canceled bool
				Events   []struct {
					Type     string
					KV       keyValue
					Previous keyValue `json:"prev_kv"`
				}
			}
		}
		if err := stream.Decode(&message); err != nil || message.Result.Canceled {
			return fmt.Errorf("cancelled: %t, %w", message.Result.Canceled, err)
		}
		for _, e := range message.Result.Events {
			deleted := e.Type == "DELETE"
			if deleted {
				e.KV.Value = e.Previous.Value
			}
			if err := w.take(e.KV, deleted); err != nil {
				return fmt.Errorf("%s: %w", e.KV.Key, err)
			}
		}
	}
}

func (w *etcdWatch) take(kv keyValue, deleted bool) error {
	var obj metav1.Object
	switch kind := strings.Split(string(kv.Key), "/")[2]; kind {
	case "secrets", "deployments":
		decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(kv.Value, nil, nil)
		if err != nil {
			return err
		}
		obj = decoded.(metav1.Object)
	case "settings.example.com", "shadow.example.com":
		obj = &app{}
		if err := json.Unmarshal(kv.Value, obj); err != nil {
			return err
		}
	default:
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.see(obj, deleted)
	w.lastSeen = time.Now()
	return nil
}

// settled reports whether all is as it should be, and has been for a while.
func (w *etcdWatch) settled() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.lastSeen) > 5*time.Second && len(w.pending()) == 0
}
