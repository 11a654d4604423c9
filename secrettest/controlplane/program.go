package controlplane

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var errNotInstalled = errors.New("is not installed")

// Program returns the path of a binary in KUBEBUILDER_ASSETS or on PATH.
// If it is missing, the test is skipped; with CI=true it fails instead.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := find(name)
	require(t, err)
	return path
}

func find(name string) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s %w: put it on PATH or in KUBEBUILDER_ASSETS; "+
			"conda-forge has it in kubernetes-server, kubernetes-client, etcd, vault or valkey-server", name, errNotInstalled)
	}
	return path, nil
}

func require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errNotInstalled) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
