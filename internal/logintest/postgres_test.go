//go:build unix

package logintest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

// postgres is a server on loopback. All but its administrator need a password.
type postgres struct {
	psql, dir string
	port      int32
}

// unprivileged returns whom to run PostgreSQL as, or nil for the current user.
func unprivileged(t *testing.T) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	must(t, err)
	uid, err := strconv.Atoi(nobody.Uid)
	must(t, err)
	gid, err := strconv.Atoi(nobody.Gid)
	must(t, err)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

func startPostgres(t *testing.T) postgres {
	initdb, server, psql := controlplane.Program(t, "initdb"), controlplane.Program(t, "postgres"), controlplane.Program(t, "psql")
	// Debian's psql on PATH is a Perl script, which takes longer than the login.
	server, err := filepath.EvalSymlinks(server)
	must(t, err)
	if beside, err := exec.LookPath(filepath.Join(filepath.Dir(server), "psql")); err == nil {
		psql = beside
	}
	// t.TempDir is closed to other users, and too long a path for a socket.
	dir, err := os.MkdirTemp("/tmp", "postgres")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	owner := unprivileged(t)
	if owner != nil {
		must(t, os.Chown(dir, int(owner.Uid), int(owner.Gid)))
	}
	command := func(path string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), path, args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"LC_ALL=C"}, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	data := filepath.Join(dir, "data")
	if out, err := command(initdb, "--pgdata", data, "--username", "admin", "--no-sync", "--auth-local", "trust", "--auth-host", "scram-sha-256").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}

	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := postgres{psql: psql, dir: dir, port: int32(free.Addr().(*net.TCPAddr).Port)}
	must(t, free.Close())

	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	// The server stops when this pipe closes, so it does so even if the test is killed.
	const untilPipeCloses = `(read -r _ <&3; kill -INT $$) & exec "$@" 3<&-`
	watched, held, err := os.Pipe()
	must(t, err)
	defer watched.Close()
	cmd := command(controlplane.Program(t, "sh"), "-c", untilPipeCloses, "sh", server, "-D", data, "-F", "-k", dir, "-h", "127.0.0.1", "-p", fmt.Sprint(p.port))
	cmd.Stderr, cmd.ExtraFiles, cmd.Cancel, cmd.WaitDelay = log, []*os.File{watched}, held.Close, time.Minute
	must(t, cmd.Start())
	stopped := make(chan error, 1)
	go func() { stopped <- cmd.Wait(); close(stopped) }()
	t.Cleanup(func() { <-stopped })

	for deadline := time.After(2 * time.Minute); ; {
		if _, err := p.admin(t.Context(), ""); err == nil {
			return p
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-stopped:
		case <-deadline:
		}
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("PostgreSQL did not start:\n%s", said)
	}
}

// run runs psql with nothing from the user's environment, and no prompt.
func (p postgres) run(ctx context.Context, sql string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, p.psql, append([]string{"-XAtwq", "-v", "ON_ERROR_STOP=1"}, args...)...)
	cmd.Env = []string{"LC_ALL=C", "PGPASSFILE=" + filepath.Join(p.dir, "absent")}
	cmd.Stdin = strings.NewReader(sql)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("psql: %w: %s", err, out)
	}
	return string(out), nil
}

func (p postgres) admin(ctx context.Context, sql string) (string, error) {
	return p.run(ctx, sql, "-h", p.dir, "-p", fmt.Sprint(p.port), "-U", "admin", "-d", "postgres")
}

// logIn opens a new connection, and writes a row. It does not retry.
func (p postgres) logIn(ctx context.Context, uri string) error {
	_, err := p.run(ctx, "insert into visits values (session_user)", "-d", uri)
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
