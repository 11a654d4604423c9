//go:build unix

package logintest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

const secretName = "db-app"

var (
	rotations = flag.Int("rotations", 4, "how many times to rotate the login")
	shared    controlplane.Shared
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	defer shared.Stop()
	m.Run()
}

// A PostgreSQL role has one password, so two roles take turns.
func alternatingRoles(ctx context.Context, current, earlier policy.Data) (policy.Data, error) {
	role := "app_a"
	if string(current["username"]) == role {
		role = "app_b"
	}
	password, err := policy.Password(32)(ctx, earlier)
	return policy.Data{"username": []byte(role), "password": password}, err
}

// acceptExactly lets these logins in, and no other. Their values are alphanumeric.
func (p postgres) acceptExactly(ctx context.Context, logins []policy.Data) error {
	sql := "begin; alter role app_a nologin password null; alter role app_b nologin password null;\n"
	for _, login := range logins {
		sql += fmt.Sprintf("alter role %s login password '%s';\n", login["username"], login["password"])
	}
	_, err := p.admin(ctx, sql+"commit;")
	return err
}

// An operator keeps nothing in memory between reconciles. Its owner is a ConfigMap, whose key
// "request" asks for rotations.
type operator struct {
	api    client.Client
	owner  client.ObjectKey
	server postgres
	// interrupt says whether the reconcile ends here, as if the process were killed.
	interrupt func() bool
}

// reconcile returns context.Canceled if it was interrupted.
func (o operator) reconcile(ctx context.Context) (rotation.Status, error) {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	mayBeKilled := func() {
		if ctx.Err() == nil && o.interrupt() {
			kill()
		}
	}

	owner := &corev1.ConfigMap{}
	if err := o.api.Get(ctx, o.owner, owner); err != nil {
		return rotation.Status{}, err
	}
	writer := &secretkit.Writer{Client: o.api, Live: o.api}
	res, err := writer.Ensure(ctx, owner, secretkit.Secret{Name: secretName, Data: []policy.Entry{{
		Update: policy.Replace, Staged: true, When: policy.Triggers{Token: policy.Text(owner.Data["request"])},
		Group: policy.Group{Keys: []string{"username", "password"}, Generate: alternatingRoles},
	}, policy.Always("uri", func(_ context.Context, d policy.Data) ([]byte, error) {
		return render.URI(render.Connection{
			Scheme: "postgresql", Host: "127.0.0.1", Port: o.server.Port, Database: "postgres", User: string(d["username"]), Password: string(d["password"]),
		})
	})}})
	if err != nil {
		return rotation.Status{}, err
	}
	mayBeKilled()

	shop := clientsDeployment(o.owner.Namespace)
	if err := o.api.Get(ctx, client.ObjectKeyFromObject(shop), shop); err != nil {
		return rotation.Status{}, err
	}
	changed, err := res.Stamp(ctx, &shop.Spec.Template, "db", "uri")
	if changed {
		err = o.api.Update(ctx, shop)
	}
	if err != nil {
		return rotation.Status{}, err
	}
	mayBeKilled()

	status, err := rotation.Drive(ctx, res, "password", rotation.Plan{
		Accept: func(ctx context.Context, logins []policy.Data) error {
			defer mayBeKilled() // The server has changed, and the stage has not ended.
			return o.server.acceptExactly(ctx, logins)
		},
		Revoke: []rotation.Gate{rotation.RolledOut(res, shop, "db", "uri")},
	})
	return status, cmp.Or(err, ctx.Err())
}

func TestAlternatingRolesRotateWithNoFailedLogin(t *testing.T) {
	server, plane, ctx := startPostgres(t), shared.Get(t), t.Context()
	_, err := server.admin(ctx, "create role app; create role app_a in role app; create role app_b in role app;\n"+
		"create table visits (who text); grant insert on visits to app;")
	must(t, err)
	api, namespace := plane.Client, plane.Namespace(t)
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "db"}}
	must(t, api.Create(ctx, owner))
	must(t, api.Create(ctx, clientsDeployment(namespace)))

	// The first login is not staged, so the clients start once the server has it.
	op := operator{api: api, owner: client.ObjectKeyFromObject(owner), server: server, interrupt: func() bool { return false }}
	_, err = op.reconcile(ctx)
	must(t, err)
	shop := &clients{t: t, api: api, namespace: namespace, server: server}
	defer shop.stop()
	for range replicas {
		shop.roll()
	}

	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("RAPID_SEED"), "1"), 10, 64)
	must(t, err)
	t.Logf("RAPID_SEED=%d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	op.interrupt = func() bool { return random.IntN(8) == 0 }

	var requests, interruptions int
	for step, idle := 0, 0; idle < 2; step++ { // The second idle reconcile has revoked the old login.
		if step > 200**rotations {
			t.Fatalf("only %d rotations in %d steps", len(shop.uris)-1, step)
		}
		// Requests pile up until the last rotation but one reaches the clients. They then cause one more.
		if len(shop.uris) < *rotations || requests == 0 {
			requests++
			must(t, api.Patch(ctx, owner, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"data":{"request":"%d"}}`, requests))))
		}
		status, err := op.reconcile(ctx)
		if errors.Is(err, context.Canceled) {
			interruptions++
		} else {
			must(t, err)
		}
		shop.awaitLogins()
		if t.Failed() {
			t.Fatalf("stopped after step %d, with the status %+v", step, status)
		}
		if random.IntN(4) == 0 { // The rollout is slow.
			continue
		}
		if complete := shop.roll(); !complete || status.Stage != "" {
			idle = 0
		} else if err == nil {
			idle++
		}
	}
	shop.stop()

	if got := len(shop.uris) - 1; got != *rotations {
		t.Errorf("%d rotations reached the clients, want %d", got, *rotations)
	}
	last := len(shop.uris) - 1
	must(t, server.logIn(ctx, shop.uris[last]))
	for i, uri := range shop.uris[:last] {
		if err := server.logIn(ctx, uri); err == nil || !strings.Contains(err.Error(), "password authentication failed") {
			t.Errorf("old login %d of %d gives %v, want a refusal", i+1, last, err)
		}
	}
	if roles, err := server.admin(ctx, "select distinct who from visits order by who"); err != nil || roles != "app_a\napp_b\n" {
		t.Errorf("the roles that logged in are %q, %v", roles, err)
	}
	t.Logf("%d logins during %d rotations, with %d requests and %d interruptions", shop.logins.Load(), last, requests, interruptions)
}
