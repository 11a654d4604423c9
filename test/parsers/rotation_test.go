//go:build unix

package parsers_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

// A PostgreSQL role has one password, so two roles take turns.
func alternatingRoles(_ context.Context, current, _ policy.Data) (policy.Data, error) {
	role := "app_a"
	if string(current["username"]) == role {
		role = "app_b"
	}
	password, err := policy.Password(32)(context.Background(), nil)
	return policy.Data{"username": []byte(role), "password": password}, err
}

// acceptExactly lets the stored logins in, and no other.
func (p postgres) acceptExactly(t *testing.T, stored policy.Data) {
	sql := "begin;\nalter role app_a nologin password null;\nalter role app_b nologin password null;\n"
	for _, ending := range []string{"", ".next", ".previous"} {
		if role, ok := stored["username"+ending]; ok {
			sql += fmt.Sprintf("select format('alter role %%I login password %%L', %s, %s) \\gexec\n", sqlText(string(role)), sqlText(string(stored["password"+ending])))
		}
	}
	stdout(t, p.admin(t.Context(), sql+"commit;\n"))
}

func (p postgres) logIn(ctx context.Context, uri string) (output string, err error) {
	out, err := p.client(ctx, "insert into visits values (session_user)", "-d", uri).CombinedOutput()
	return string(out), err
}

func TestAlternatingRolesRotateWithNoFailedLogin(t *testing.T) {
	t.Parallel()
	p := startPostgres(t)
	stdout(t, p.admin(t.Context(), "create role app; create role app_a in role app; create role app_b in role app;\n"+
		"create table visits (who text); grant insert on visits to app;"))
	var requests int
	entries := func() []policy.Entry {
		return []policy.Entry{{
			Update: policy.Replace, Staged: true, When: policy.Triggers{Token: policy.Text(fmt.Sprint(requests))},
			Group: policy.Group{Keys: []string{"username", "password"}, Generate: alternatingRoles},
		}, policy.Always("uri", func(_ context.Context, d policy.Data) ([]byte, error) {
			return render.URI(render.Connection{
				Scheme: "postgresql", Host: "127.0.0.1", Port: p.port, Database: "postgres", User: string(d["username"]), Password: string(d["password"]),
			})
		})}
	}
	stored := policy.Stored{Salt: []byte("salt")}
	keep := func(d policy.Decision, err error) policy.Stage {
		must(t, err)
		stored.Data, stored.State = d.Data, d.State
		return d.Stages["password"]
	}
	keep(policy.Decide(t.Context(), stored, entries()))
	p.acceptExactly(t, stored.Data)

	// Each client logs in without pause, with the URI that it was started with.
	type client struct {
		uri  string
		stop func()
	}
	var logins atomic.Int64
	start := func(uri string) client {
		var stopped atomic.Bool
		var running sync.WaitGroup
		running.Go(func() {
			for first := true; first || !stopped.Load(); first = false {
				if out, err := p.logIn(context.WithoutCancel(t.Context()), uri); err != nil {
					t.Errorf("a login failed: %v: %s", err, out)
				}
				logins.Add(1)
			}
		})
		return client{uri, func() { stopped.Store(true); running.Wait() }}
	}
	issued := []string{string(stored.Data["uri"])}
	clients := []client{start(issued[0]), start(issued[0])}
	stopAll := func() { clients[0].stop(); clients[1].stop() }
	defer stopAll()

	const rotations = 4
	random := rand.New(rand.NewPCG(uint64(seed(t)), 0))
	crashes := func() bool { return random.IntN(4) == 0 }
	for stage := policy.Proposed; stage != "" || len(issued) <= rotations; {
		if len(issued) < rotations || stage == "" {
			requests++ // They pile up.
		}
		if stage = keep(policy.Decide(t.Context(), stored, entries())); stage != "" && crashes() {
			continue
		}
		p.acceptExactly(t, stored.Data)
		uri := string(stored.Data["uri"])
		old := slices.IndexFunc(clients, func(c client) bool { return c.uri != uri })
		switch {
		case !slices.Contains(issued, uri):
			issued = append(issued, uri)
		case old >= 0:
			clients[old].stop()
			clients[old] = start(uri)
		case stage != "" && !crashes():
			keep(policy.Advance(t.Context(), stored, entries(), "password"))
		}
	}
	stopAll()

	for i, uri := range issued {
		out, err := p.logIn(t.Context(), uri)
		if isOld := i < len(issued)-1; isOld != strings.Contains(out, "password authentication failed") || isOld != (err != nil) {
			t.Errorf("login %d of %d gives %v: %s", i+1, len(issued), err, out)
		}
	}
	if got := string(stdout(t, p.admin(t.Context(), "select distinct who from visits order by who"))); got != "app_a\napp_b\n" {
		t.Errorf("the roles that logged in are %q", got)
	}
	t.Logf("%d logins during %d rotations", logins.Load(), len(issued)-1)
}
