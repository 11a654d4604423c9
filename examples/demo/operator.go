package main

import (
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// An operator is a process under the example's own service account.
type operator struct {
	*process
	demo    *demo
	program string
	args    []string
	metrics string // an address
}

func (s *demo) operator(program string, args ...string) *operator {
	o := &operator{demo: s, program: filepath.Join(s.binDir, program), args: args}
	o.start()
	return o
}

func (o *operator) start() {
	o.metrics = o.demo.freeAddress()
	flags := []string{"--kubeconfig=" + filepath.Join(o.demo.dir, "kubeconfig"), "--metrics-bind-address=" + o.metrics}
	o.process = o.demo.start(o.program, append(flags, o.args...)...)
}

func (o *operator) restart() {
	o.stop()
	o.start()
}

// settle waits until the operator has reconciled since it started, and has been
// idle for a moment. Without that, "it wrote nothing" could mean "not yet".
func (o *operator) settle() {
	var last float64
	var since time.Time
	o.demo.await(o.name+" to settle", func() bool {
		sums := o.scrape()
		done := sums["controller_runtime_reconcile_total"]
		if done == 0 || done != last || sums["workqueue_depth"]+sums["controller_runtime_active_workers"] > 0 {
			last, since = done, time.Now()
		}
		return time.Since(since) > 500*time.Millisecond
	})
}

// scrape sums each metric over its labels. It is empty until the operator serves them.
func (o *operator) scrape() map[string]float64 {
	text, _ := o.demo.fetch("http://"+o.metrics+"/metrics", nil)
	sums := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, "{")
		_, number, _ := strings.Cut(rest, "} ")
		if value, err := strconv.ParseFloat(strings.TrimSpace(number), 64); err == nil {
			sums[name] += value
		}
	}
	return sums
}

func (s *demo) fetch(url string, header http.Header) ([]byte, error) {
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, url, nil)
	s.must(err)
	request.Header = header
	response, err := (&http.Client{Timeout: timeout}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}
