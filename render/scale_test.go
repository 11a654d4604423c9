package render_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/render"
)

// workloads returns, by name, a call that handles count settings.
func workloads(count int) map[string]func() error {
	list, values := make(settings, count), make(map[string]any, count)
	for i := range list {
		list[i] = render.Setting{Key: fmt.Sprintf("KEY_%05d", i), Value: fmt.Sprintf("it's the value of %05d", i)}
		values[list[i].Key] = list[i].Value
	}
	// The key grows with its children.
	nested := map[string]any{strings.Repeat("k", 40*count): values}
	calls := map[string]func() error{
		"Override below a long key": func() error { _, err := render.Override(nil, nested, "SECRET_KEY", "db.password"); return err },
		"Override":                  func() error { _, err := render.Override(list, values, "SECRET_KEY"); return err },
		"peer encoding-json":        func() error { _, err := json.MarshalIndent(values, "", "  "); return err },
	}
	for _, f := range formats {
		calls[f.name] = func() error { _, err := f.render(list); return err }
	}
	return calls
}

func TestMemoryGrowsInProportionToTheSettings(t *testing.T) {
	perSetting := func(call func() error, count int) float64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if err := call(); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc-before.TotalAlloc) / float64(count)
	}
	few, many := workloads(100), workloads(10_000)
	delete(few, "peer encoding-json")
	for name := range few {
		// Quadratic growth would give a factor near 100.
		if small, large := perSetting(few[name], 100), perSetting(many[name], 10_000); large > 3*small {
			t.Errorf("%s allocates %.0f bytes for each of 100 settings, and %.0f for each of 10,000", name, small, large)
		}
	}
}

func BenchmarkSettings(b *testing.B) {
	names := []string{"peer encoding-json", "Override"}
	for _, f := range formats {
		names = append(names, f.name)
	}
	for _, name := range names {
		for _, count := range []int{100, 1000, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", name, count), func(b *testing.B) {
				call := workloads(count)[name]
				b.ReportAllocs()
				for b.Loop() {
					if err := call(); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/setting")
			})
		}
	}
}
