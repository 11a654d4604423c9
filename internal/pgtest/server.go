//go:build unix

package pgtest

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
)

// A Server listens on loopback. All but its administrator need a password.
type Server struct {
	// Dir has the socket, and is where clients look for the file pgpass.
	Dir  string
	Port int32
	// Hosts lists its addresses, and then Dir.
	Hosts []string

	psql string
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

// Start runs a server until the test ends. program returns the path of a program, or ends the test.
func Start(t *testing.T, program func(name string) string) Server {
	initdb, server, psql := program("initdb"), program("postgres"), program("psql")
	// Debian's psql on PATH is a Perl script, which takes longer than a login.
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
	if out, err := command(initdb, "--pgdata", data, "--username", "admin", "--encoding", "UTF8", "--no-sync", "--auth", "trust").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	rules := "local all admin trust\nlocal all all scram-sha-256\nhost all all all scram-sha-256\n"
	must(t, os.WriteFile(filepath.Join(data, "pg_hba.conf"), []byte(rules), 0o600))

	p := Server{psql: psql, Dir: dir, Hosts: []string{"127.0.0.1"}}
	if probe, err := net.Listen("tcp", "[::1]:0"); err == nil {
		must(t, probe.Close())
		p.Hosts = append(p.Hosts, "::1")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p.Port = int32(free.Addr().(*net.TCPAddr).Port)
	must(t, free.Close())

	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	// The server stops when this pipe closes, so it does so even if the test is killed.
	const untilPipeCloses = `(read -r _ <&3; kill -INT $$) & exec "$@" 3<&-`
	watched, held, err := os.Pipe()
	must(t, err)
	defer watched.Close()
	cmd := command(program("sh"), "-c", untilPipeCloses, "sh",
		server, "-D", data, "-F", "-k", dir, "-h", strings.Join(p.Hosts, ","), "-p", fmt.Sprint(p.Port))
	cmd.Stderr, cmd.ExtraFiles, cmd.Cancel, cmd.WaitDelay = log, []*os.File{watched}, held.Close, time.Minute
	must(t, cmd.Start())
	stopped := make(chan error, 1)
	go func() { stopped <- cmd.Wait(); close(stopped) }()
	t.Cleanup(func() { <-stopped })
	p.Hosts = append(p.Hosts, dir)

	for deadline := time.After(2 * time.Minute); p.Admin(t.Context(), "").Run() != nil; {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-stopped:
		case <-deadline:
		}
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("PostgreSQL did not start:\n%s", said)
	}
	return p
}

// Client runs psql with nothing from the user's environment, and no prompt.
func (p Server) Client(ctx context.Context, sql string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.psql, append([]string{"-XAtwq", "-v", "ON_ERROR_STOP=1"}, args...)...)
	cmd.Env = []string{"LC_ALL=C", "PGCLIENTENCODING=UTF8", "PGPASSFILE=" + filepath.Join(p.Dir, "pgpass")}
	cmd.Stdin = strings.NewReader(sql)
	return cmd
}

// Admin runs psql as the administrator.
func (p Server) Admin(ctx context.Context, sql string) *exec.Cmd {
	return p.Client(ctx, sql, "-h", p.Dir, "-p", fmt.Sprint(p.Port), "-U", "admin", "-d", "postgres")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
