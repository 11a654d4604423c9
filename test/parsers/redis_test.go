//go:build unix

package parsers_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/secretkit/secretkit/render"
)

// startRedis runs a server that listens only on a socket of its own, and returns that.
func startRedis(t *testing.T, acl []byte, settings ...render.Setting) (socket string) {
	server, err := exec.LookPath("redis-server")
	if _, valkey := exec.LookPath("valkey-server"); valkey == nil || err != nil {
		server = program(t, "valkey-server")
	}
	dir, err := os.MkdirTemp("/tmp", `re"dis #`) // t.TempDir is too long a path for a socket.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	socket, aclFile := filepath.Join(dir, "socket"), filepath.Join(dir, "users.acl")
	conf, err := render.Redis(slices.Concat([]render.Setting{
		render.Comment("A comment with a line break\nport 1"),
		{Key: "port", Value: 0}, {Key: "unixsocket", Value: socket}, {Key: "dir", Value: dir}, {Key: "aclfile", Value: aclFile, Omit: acl == nil},
	}, settings))
	must(t, err)
	must(t, os.WriteFile(aclFile, acl, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "redis.conf"), conf, 0o600))

	var output strings.Builder
	cmd := exec.CommandContext(t.Context(), server, filepath.Join(dir, "redis.conf"))
	cmd.Stdout, cmd.Stderr = &output, &output
	must(t, cmd.Start())
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }() // It is killed.
	t.Cleanup(func() { <-ended })
	for {
		if conn, err := redis.Dial("unix", socket); err == nil {
			must(t, conn.Close())
			return socket
		}
		select {
		case <-ended:
			t.Fatalf("the server did not start:\n%s", &output)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func askRedis(socket, user, password, command string, args ...any) (any, error) {
	conn, err := redis.Dial("unix", socket, redis.DialUsername(user), redis.DialPassword(password))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Do(command, args...)
}

func awkwardTexts(t *testing.T, n int) []string {
	texts := slices.Concat(reportedValues, []string{`"`, `\`, `\x41`, "a b", "a\nuser default on nopass", "#", "'", "\xff\x01", "pässwörd🔑", ") (+@all"})
	for i := seed(t); len(texts) < n; i++ {
		texts = append(texts, genText.Example(i))
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

func TestServerReadsRedisConfBack(t *testing.T) {
	t.Parallel()
	passwords := awkwardTexts(t, 500)
	users := [][]string{{"admin", "on", ">admin", "+@all"}}
	for i, password := range passwords {
		users = append(users, []string{fmt.Sprint("user", i), "on", ">" + password, "+ping"})
	}
	const masterauth = "a \"b\" \\n\n# \xff"
	socket := startRedis(t, nil, render.Setting{Key: "user", Value: users}, render.Setting{Key: "masterauth", Value: masterauth},
		render.Setting{Key: "save", Value: []int{900, 1}}, render.Setting{Key: "rdbcompression", Value: false})

	got, err := redis.StringMap(askRedis(socket, "admin", "admin", "CONFIG", "GET", "masterauth", "save", "rdbcompression"))
	if err != nil || got["masterauth"] != masterauth || got["save"] != "900 1" || got["rdbcompression"] != "no" {
		t.Errorf("the server has %q: %v", got, err)
	}
	for i, password := range passwords {
		if _, err := askRedis(socket, fmt.Sprint("user", i), password, "PING"); err != nil {
			t.Errorf("the password %q: %v", password, err)
		}
	}
}

func TestServerReadsACLFileBack(t *testing.T) {
	t.Parallel()
	users := []render.Setting{{Key: "default", Value: []string{"off"}}}
	var accepted []string
	for i, text := range awkwardTexts(t, 500) {
		// As a password it always works. As a name or a key it may be refused.
		users = append(users, render.Setting{Key: fmt.Sprint("user", i), Value: []string{"on", ">" + text, "+ping"}})
		named := render.Setting{Key: fmt.Sprint(i, "-", text), Value: []string{"on", ">p", "(+get ~key:" + text + ")"}}
		if _, err := render.RedisACL([]render.Setting{named}); err == nil && !strings.ContainsAny(text, `*?[\`) { // Those are patterns.
			users, accepted = append(users, named), append(accepted, named.Key)
		}
	}
	acl, err := render.RedisACL(users)
	must(t, err)
	socket := startRedis(t, acl)

	for i, password := range awkwardTexts(t, 500) {
		_, err := askRedis(socket, fmt.Sprint("user", i), password, "PING")
		if _, wrong := askRedis(socket, fmt.Sprint("user", i), password+"x", "PING"); err != nil || wrong == nil {
			t.Errorf("the password %q gives %v, and a wrong one %v", password, err, wrong)
		}
	}
	for _, name := range accepted {
		_, text, _ := strings.Cut(name, "-")
		_, err := askRedis(socket, name, "p", "GET", "key:"+text)
		if _, other := askRedis(socket, name, "p", "GET", "other"); err != nil || other == nil {
			t.Errorf("the user %q gets %v for its key, and %v for another", name, err, other)
		}
	}
	if t.Logf("%d names and keys", len(accepted)); len(accepted) < 50 {
		t.Error("too few were accepted")
	}
}

func TestServerLetsNobodyInAsAnUndeclaredDefaultUser(t *testing.T) {
	t.Parallel()
	app := render.Setting{Key: "app", Value: []string{"on", ">hunter2", "~cache:*", "+@read"}}
	open := []string{"on", "nopass", "~*", "+@all"}
	for name, c := range map[string]struct {
		users []render.Setting
		open  bool
	}{
		"only another user":    {users: []render.Setting{app}},
		"default is omitted":   {users: []render.Setting{app, {Key: "default", Value: open, Omit: true}}},
		"a user named Default": {users: []render.Setting{app, {Key: "Default", Value: open}}},
		"default has no rules": {users: []render.Setting{app, {Key: "default", Value: []string{}}}},
		"default is made open": {users: []render.Setting{app, {Key: "default", Value: open}}, open: true},
		"default in a comment": {users: []render.Setting{render.Comment("default"), app}},
	} {
		t.Run(name, func(t *testing.T) {
			acl, err := render.RedisACL(c.users)
			must(t, err)
			socket := startRedis(t, acl, render.Setting{Key: "requirepass", Value: "hunter2"})
			if _, err := askRedis(socket, "", "", "GET", "cache:a"); c.open != (err == nil) {
				t.Errorf("with no login, GET gives the error %v", err)
			}
			if _, err := askRedis(socket, "app", "hunter2", "GET", "cache:a"); err != nil {
				t.Errorf("app: %v", err)
			}
		})
	}
}

func TestServerTakesAPasswordAloneForADeclaredDefaultUser(t *testing.T) {
	t.Parallel()
	acl, err := render.RedisACL([]render.Setting{{Key: "default", Value: []string{"on", ">hunter2", "+ping"}}})
	must(t, err)
	socket := startRedis(t, acl)
	_, err = askRedis(socket, "", "hunter2", "PING")
	if _, without := askRedis(socket, "", "", "PING"); err != nil || without == nil {
		t.Errorf("the password gives the error %v, and no login %v", err, without)
	}
}
