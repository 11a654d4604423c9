package main

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func databaseSteps(s *demo) {
	n, k := s.node(), s.killer()
	defer k.close()
	defer n.stopPods()
	d := &database{node: n, killer: k, resource: named("database.example.com/v1", "Database", "shop", "orders")}
	d.rotations, d.replacements = 20, 3
	if s.brief {
		d.rotations, d.replacements = 2, 1
	}
	flags := []string{"--kubeconfig=" + k.kubeconfig, "--server-address=" + n.address}

	s.step("Create a Database, and two clients that log in over mutual TLS every 20 ms.")
	d.operator = s.operator("database", flags...)
	s.createSample("shop")
	d.awaitRest()
	s.claim(d.current().logIn(n.address) == nil, "a real server runs on loopback, and accepts the stored credentials")
	d.counted = outcome{passwords: 1, cas: 1} // The first ones replace nothing.

	if !s.brief {
		s.step("Bring a password and a CA of your own, and then go back to generated ones.")
		d.bringOwn()
	}

	k.arm()
	s.step("Supply a password that the clients reject, and take it back. From here on, kill the operator at random points.")
	d.supplyRejected()

	s.step("Ask for a new password while one client's pod does not terminate.")
	d.holdClient()

	s.step(fmt.Sprintf("Pile up requests for %d new passwords and %d new CAs, and go on killing the operator.", d.rotations, d.replacements))
	ours := d.trial()
	s.claim(ours.firstFailure == nil, fmt.Sprint("secretkit: no login and no handshake failed", ours.cause()))
	d.checkRevoked()
	if s.brief {
		return
	}

	s.step("Do the same to a plain controller, which replaces a password or a CA at once.")
	d.operator.stop()
	d.operator = s.operator("plain", append(flags, "--database")...)
	plain := d.trial()
	s.claim(plain.refused > 0 && plain.unconnected > 0, "its clients were refused, and lost their connections")

	fmt.Printf("\n%-10s %9s %4s %6s %7s %15s %19s\n", "In all:", "passwords", "CAs", "kills", "logins", "refused logins", "failed connections")
	fmt.Printf("%-10s %s\n%-10s %s\n", "secretkit", ours, "plain", plain)
}

// A database is the sample's, and every credential that its clients have been given.
type database struct {
	*node
	killer   *killer
	operator *operator
	resource *object
	requests int
	// A trial goes through this many passwords and CAs.
	rotations, replacements int
	// counted has the passwords, CAs and kills that the next outcome leaves out.
	counted outcome

	passwords []string
	leaves    []map[string][]byte // a client's TLS Secret for each CA
	cas       [][]byte            // their keys
}

func (d *database) current() credentials {
	return credentials{string(d.secret("orders-app")["password"]), d.secret("orders-client-tls")}
}

// look notes new credentials.
func (d *database) look() {
	now, ca := d.current(), d.secret("orders-ca")
	if now.password != "" && !slices.Contains(d.passwords, now.password) {
		d.passwords = append(d.passwords, now.password)
	}
	if !slices.ContainsFunc(d.cas, func(key []byte) bool { return bytes.Equal(key, ca[pki.CAKey]) }) && signs(ca[pki.CACert], now.files[pki.TLSCert]) {
		d.cas, d.leaves = append(d.cas, ca[pki.CAKey]), append(d.leaves, now.files)
	}
}

// await also kills the operator and notes new credentials while it waits.
func (d *database) await(what string, done func() bool) {
	d.node.await(what, func() bool {
		d.killer.strike(d.operator)
		isDone := done()
		d.look() // afterwards, so that it sees whatever ends the wait
		return isDone
	})
}

// awaitIdle waits until a running operator has not reconciled for this long, with ready true throughout.
// A slow machine can only delay it.
func (d *database) awaitIdle(what string, length time.Duration, ready func() bool) {
	var last float64
	since := time.Now()
	d.await(what, func() bool {
		sums := d.operator.scrape()
		done := sums["controller_runtime_reconcile_total"]
		busy := done == 0 || done != last || sums["workqueue_depth"]+sums["controller_runtime_active_workers"] > 0
		if busy || !ready() {
			last, since = done, time.Now()
		}
		return time.Since(since) > length
	})
}

// awaitRest waits until no rotation is under way or asked for, and every pod is up to date.
//
// An idle operator does not show that a rotation has ended, since Drive polls less and less often.
// The Secrets do. After the last stage, the operator polls every two seconds while the server has
// yet to load its files.
func (d *database) awaitRest() {
	d.awaitIdle("the rotations to end", 3*time.Second, func() bool {
		isStaged := d.isStaged("orders-app") || d.isStaged("orders-ca")
		return !isStaged && d.hasRolledOut(0) && d.current().logIn(d.address) == nil
	})
}

// isStaged is for the password's Secret and the CA's, which have two keys between rotations.
func (d *database) isStaged(secret string) bool { return len(d.secret(secret)) != 2 }

func (d *database) clients() *appsv1.Deployment {
	shop := &appsv1.Deployment{}
	d.must(d.client.Get(d.ctx, client.ObjectKey{Namespace: "shop", Name: "shop"}, shop))
	return shop
}

// hasRolledOut reports whether the server, two up-to-date clients and this many other pods run.
func (d *database) hasRolledOut(others int) bool {
	if len(d.pods) != 3+others || len(d.listPods()) != 3+others {
		return false
	}
	shop := d.clients()
	return shop.Status.ObservedGeneration == shop.Generation && shop.Status.UpdatedReplicas == 2 && shop.Status.AvailableReplicas == 2
}

func (d *database) bringOwn() {
	const password = `my own "pass word" #1 >$\`
	company, err := policy.Decide(d.ctx, policy.Stored{}, []policy.Entry{pki.CA{CommonName: "company", Now: time.Now()}.Entry()})
	d.must(err)
	for name, data := range map[string]map[string][]byte{
		"mine":    {"password": []byte(password + "\n")},
		"company": {pki.TLSCert: company.Data[pki.CACert], pki.TLSKey: company.Data[pki.CAKey]},
	} {
		d.must(d.client.Create(d.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Data: data}))
	}
	isOwn := func() (hasPassword, hasCA bool) {
		now := d.current()
		return now.password == password, signs(company.Data[pki.CACert], now.files[pki.TLSCert])
	}
	switchTo := func(own bool) {
		patch := map[bool]string{true: `{"passwordSecretName":"mine","caSecretName":"company"}`, false: `{"passwordSecretName":null,"caSecretName":null}`}
		d.patch(d.resource, `{"spec":`+patch[own]+`}`)
		d.await("the switch", func() bool {
			hasPassword, hasCA := isOwn()
			return hasPassword == own && hasCA == own
		})
	}
	switchTo(true)
	switchTo(false)
	d.awaitRest()
	hasPassword, hasCA := isOwn()
	d.claim(!hasPassword && !hasCA, "withdrawn as soon as they were published, both are gone again")

	cas := len(d.cas)
	switchTo(true)
	d.awaitRest()
	switchTo(false)
	d.claim(slices.Contains(d.passwords, password) && len(d.cas) == cas+1, "left until every client had them, both were replaced by new ones")
	d.awaitRest()
}
