//go:build gallery

package main

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func TestSecretcheckTellsThisFromTheSettingsExample(t *testing.T) {
	bin := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-o", bin, ".", "../settings", "github.com/secretkit/secretkit/cmd/secretcheck")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, want := range map[string][]string{
		"settings": nil,
		"plain":    {"stable:Secret/<owner>-settings:data.secret-key", "deterministic:Secret/<owner>-settings:data.settings.py"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "secretcheck"), "--json", "--seed=1", "--schedules=8", "--budget=25m",
				"../settings/config/crd.yaml", "../settings/config/sample.yaml",
				"--", filepath.Join(bin, name), "--leader-elect", "--leader-election-namespace=default")
			var log bytes.Buffer
			cmd.Stderr = &log
			out, _ := cmd.Output() // The exit code is checked below.
			var result struct {
				Findings   []struct{ ID string }
				NotReached []struct{ Phase string }
			}
			if err := json.Unmarshal(out, &result); err != nil || cmd.ProcessState.ExitCode() != min(1, len(want)) || len(result.NotReached) > 0 {
				t.Fatalf("%v, %v:\n%s%s", cmd.ProcessState, err, &log, out)
			}
			for _, id := range want {
				if !slices.Contains(result.Findings, struct{ ID string }{id}) {
					t.Errorf("it missed %s:\n%s", id, &log)
				}
			}
		})
	}
}
