//go:build unix

package parsers_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/secretkit/secretkit/render"
)

// postgres is a server on loopback. All but its administrator need a password.
type postgres struct {
	psql, dir string
	port      int32
	hosts     []string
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
	initdb, server, psql := program(t, "initdb"), program(t, "postgres"), program(t, "psql")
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
	stdout(t, command(initdb, "--pgdata", data, "--username", "admin", "--encoding", "UTF8", "--no-sync", "--auth", "trust"))
	rules := "local all admin trust\nlocal all all scram-sha-256\nhost all all all scram-sha-256\n"
	must(t, os.WriteFile(filepath.Join(data, "pg_hba.conf"), []byte(rules), 0o600))

	p := postgres{psql: psql, dir: dir, hosts: []string{"127.0.0.1"}}
	if probe, err := net.Listen("tcp", "[::1]:0"); err == nil {
		must(t, probe.Close())
		p.hosts = append(p.hosts, "::1")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p.port = int32(free.Addr().(*net.TCPAddr).Port)
	must(t, free.Close())

	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	// The server stops when this pipe closes, so it does so even if the test is killed.
	const untilPipeCloses = `(read -r _ <&3; kill -INT $$) & exec "$@" 3<&-`
	watched, held, err := os.Pipe()
	must(t, err)
	defer watched.Close()
	cmd := command(program(t, "sh"), "-c", untilPipeCloses, "sh",
		server, "-D", data, "-F", "-k", dir, "-h", strings.Join(p.hosts, ","), "-p", fmt.Sprint(p.port))
	cmd.Stderr, cmd.ExtraFiles, cmd.Cancel, cmd.WaitDelay = log, []*os.File{watched}, held.Close, time.Minute
	must(t, cmd.Start())
	stopped := make(chan error, 1)
	go func() { stopped <- cmd.Wait(); close(stopped) }()
	t.Cleanup(func() { <-stopped })
	p.hosts = append(p.hosts, dir)

	for deadline := time.After(2 * time.Minute); p.admin(t.Context(), "").Run() != nil; {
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

// client runs psql with nothing from the user's environment, and no prompt.
func (p postgres) client(ctx context.Context, sql string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.psql, append([]string{"-XAtwq", "-v", "ON_ERROR_STOP=1"}, args...)...)
	cmd.Env = []string{"LC_ALL=C", "PGCLIENTENCODING=UTF8", "PGPASSFILE=" + filepath.Join(p.dir, "pgpass")}
	cmd.Stdin = strings.NewReader(sql)
	return cmd
}

func (p postgres) admin(ctx context.Context, sql string) *exec.Cmd {
	return p.client(ctx, sql, "-h", p.dir, "-p", fmt.Sprint(p.port), "-U", "admin", "-d", "postgres")
}

// sqlText spells text without the escaping that is under test.
func sqlText(text string) string {
	return "convert_from(decode('" + hex.EncodeToString([]byte(text)) + "', 'hex'), 'UTF8')"
}

func TestPsqlLogsInWithAwkwardPasswords(t *testing.T) {
	t.Parallel()
	p := startPostgres(t)
	const database, application = `shop/eu:1 'x' \*?#%=`, `a&b=c 'd' +%\`
	passwords := slices.Concat(reportedValues, []string{"*", `\`, `a\`, `\:`, ":", " padded ", "'", "%41", "#", "pässwörd🔑", "x' user='admin"})
	for i := seed(t); len(passwords) < 50; i++ {
		if password := genText.Example(i); password != "" && !strings.Contains(password, "\x00") {
			passwords = append(passwords, password)
		}
	}
	var logins []render.Connection
	setup := "select format('create database %I', " + sqlText(database) + ") \\gexec\n"
	for i, password := range passwords {
		c := render.Connection{
			Scheme: "postgresql", Host: p.hosts[i%len(p.hosts)], Port: p.port, Database: database,
			User: fmt.Sprintf(`u@%d: '*\/`, i), Password: password,
			Params: []render.Setting{{Key: "application_name", Value: application}, {Key: "connect_timeout", Value: 120}},
		}
		if i%4 == 3 { // Nothing listens on the first of these.
			c.Host, c.Hosts = "", []string{filepath.Join(p.dir, "absent"), c.Host}
		} else if i%4 == 2 && c.Host[0] != '/' {
			c.Host, c.Hosts, c.Port = "", []string{filepath.Join(p.dir, "absent"), net.JoinHostPort(c.Host, fmt.Sprint(p.port))}, 1
		}
		setup += "select format('create role %I login password %L', " + sqlText(c.User) + ", " + sqlText(password) + ") \\gexec\n"
		logins = append(logins, c)
	}
	stdout(t, p.admin(t.Context(), setup))

	const whoAmI = "select current_user, current_database(), current_setting('application_name')"
	forms := map[string]func(render.Connection) ([]byte, error){
		"URI":      render.URI,
		"keywords": render.Libpq,
		"pgpass": func(c render.Connection) ([]byte, error) {
			// Were its * a wildcard, the first line would win with a wrong password.
			decoy := render.Connection{Host: "*", User: "*", Password: "wrong"}
			file, err := render.PGPass(decoy, c)
			if err != nil {
				return nil, err
			}
			must(t, os.WriteFile(filepath.Join(p.dir, "pgpass"), file, 0o600))
			c.Password = ""
			return render.Libpq(c)
		},
	}
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			must(t, os.RemoveAll(filepath.Join(p.dir, "pgpass")))
			loggedIn := 0
			for _, c := range logins {
				target, err := form(c)
				if name == "pgpass" && strings.ContainsAny(c.Password, "\r\n") {
					if err == nil {
						t.Errorf("the password %q was accepted", c.Password)
					}
					continue
				}
				must(t, err)
				got, err := p.client(t.Context(), whoAmI, "-d", string(target)).CombinedOutput()
				if want := c.User + "|" + database + "|" + application + "\n"; err != nil || string(got) != want {
					t.Errorf("password %q through %q: got %q, %v; want %q", c.Password, target, got, err, want)
					continue
				}
				loggedIn++
			}
			t.Logf("%d logins with %d passwords over %q", loggedIn, len(logins), p.hosts)

			wrong := logins[1]
			wrong.Password += "x"
			target, err := form(wrong)
			must(t, err)
			got, _ := p.client(t.Context(), whoAmI, "-d", string(target)).CombinedOutput()
			if !strings.Contains(string(got), "password authentication failed") {
				t.Errorf("a wrong password gave %q", got)
			}
		})
	}
}
