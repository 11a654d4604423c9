package main

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// figures holds every measurement of a run, by benchmark and unit.
type figures struct {
	samples map[[2]string][]float64
	missing []string
}

var benchmarkLine = regexp.MustCompile(`^Benchmark(\S+?)(?:#\d+)?(?:-\d+)?\s+\d+\s+(.*)`)

func readFigures(r io.Reader) (*figures, error) {
	f := &figures{samples: map[[2]string][]float64{}}
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		match := benchmarkLine.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		for fields := strings.Fields(match[2]); len(fields) >= 2; fields = fields[2:] {
			value, err := strconv.ParseFloat(fields[0], 64)
			if err != nil {
				return nil, fmt.Errorf("benchmark %s: %w", match[1], err)
			}
			key := [2]string{match[1], fields[1]}
			f.samples[key] = append(f.samples[key], value)
		}
	}
	return f, lines.Err()
}

// median returns the median of a benchmark's samples. If there are none, it adds the
// benchmark to f.missing, and main then prints an error instead of the table.
func (f *figures) median(name, unit string) float64 {
	samples := slices.Sorted(slices.Values(f.samples[[2]string{name, unit}]))
	if len(samples) == 0 {
		f.missing = append(f.missing, name+" "+unit)
		return 0
	}
	return samples[len(samples)/2]
}

// times returns how many times as long a takes as b.
func (f *figures) times(a, b string) float64 { return f.median(a, "ns/op") / f.median(b, "ns/op") }

func (f *figures) requests(name string) float64 {
	return f.median(name, "reads/op") + f.median(name, "writes/op")
}
