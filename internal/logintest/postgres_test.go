//go:build unix

package logintest

import (
	"context"
	"fmt"
	"os/exec"
	"testing"

	"github.com/secretkit/secretkit/internal/pgtest"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

type postgres struct{ pgtest.Server }

func startPostgres(t *testing.T) postgres {
	return postgres{pgtest.Start(t, func(name string) string { return controlplane.Program(t, name) })}
}

func output(psql *exec.Cmd) (string, error) {
	out, err := psql.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("psql: %w: %s", err, out)
	}
	return string(out), nil
}

func (p postgres) admin(ctx context.Context, sql string) (string, error) {
	return output(p.Admin(ctx, sql))
}

// logIn opens a new connection, and writes a row. It does not retry.
func (p postgres) logIn(ctx context.Context, uri string) error {
	_, err := output(p.Client(ctx, "insert into visits values (session_user)", "-d", uri))
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
