package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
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

	if !s.brief {
		s.step("Bring a password and a CA of your own, and then go back to generated ones.")
		d.bringOwn()
	}

	s.step(fmt.Sprintf("Pile up requests for %d new passwords and %d new CAs, and kill the operator at random points.", d.rotations, d.replacements))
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

// awaitRest waits until no rotation is under way or asked for, and every pod is up to date.
func (d *database) awaitRest() {
	var last string
	var since time.Time
	d.await("the rotations to end", func() bool {
		d.killer.strike(d.operator)
		d.look()
		var shop appsv1.Deployment
		d.must(d.client.Get(d.ctx, client.ObjectKey{Namespace: "shop", Name: "shop"}, &shop))
		sums, now := d.operator.scrape(), d.current()
		busy := len(d.secret("orders-app")) != 2 || len(d.secret("orders-ca")) != 2 || len(d.pods) != 3 || len(d.listPods()) != 3 ||
			shop.Status.ObservedGeneration != shop.Generation || shop.Status.UpdatedReplicas != 2 || shop.Status.AvailableReplicas != 2 ||
			sums["controller_runtime_reconcile_total"] == 0 || sums["workqueue_depth"]+sums["controller_runtime_active_workers"] > 0
		// The operator polls every two seconds while the server has yet to load its files.
		if state := fmt.Sprint(sums["controller_runtime_reconcile_total"], shop.ResourceVersion); busy || state != last {
			last, since = state, time.Now()
		}
		return time.Since(since) > 3*time.Second && now.logIn(d.address) == nil
	})
}

// bringOwn leaves its logins to be counted with the trial's.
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
			d.look() // afterwards, so that it sees whatever ends the wait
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
}

// An outcome is what happened in a trial.
type outcome struct {
	counts
	passwords, cas, kills int
}

func (s outcome) String() string {
	return fmt.Sprintf("%9d %4d %6d %7d %15d %19d", s.passwords, s.cas, s.kills, s.logins, s.refused, s.unconnected)
}

func (s outcome) cause() string {
	if s.firstFailure == nil {
		return ""
	}
	return fmt.Sprintf(" (%d were refused, %d did not connect; first: %v)", s.refused, s.unconnected, s.firstFailure)
}

// trial asks for rotations faster than they can end.
func (d *database) trial() outcome {
	passwords, cas, kills := len(d.passwords), len(d.cas), d.killer.kills
	d.killer.arm()
	var askAt time.Time
	for len(d.passwords) < passwords+d.rotations || len(d.cas) < cas+d.replacements {
		seen := len(d.passwords) + len(d.cas)
		d.await("another password or CA", func() bool {
			if d.killer.strike(d.operator) {
				d.killer.arm()
			}
			if time.Now().After(askAt) {
				askAt = time.Now().Add(rand.N(500 * time.Millisecond))
				d.ask("password")
				// The CAs are spread over the trial, and their requests pile up too.
				if len(d.cas)-cas <= (len(d.passwords)-passwords)*d.replacements/d.rotations {
					d.ask("ca")
				}
			}
			d.look()
			return len(d.passwords)+len(d.cas) > seen
		})
	}
	d.killer.disarm()
	d.awaitRest()
	return outcome{d.logins.take(), len(d.passwords) - passwords, len(d.cas) - cas, d.killer.kills - kills}
}

func (d *database) ask(what string) {
	d.requests++
	d.patch(d.resource, fmt.Sprintf(`{"metadata":{"annotations":{"database.example.com/rotate-%s":"request %d"}}}`, what, d.requests))
}

func (d *database) checkRevoked() {
	now := d.current()
	accepted := slices.DeleteFunc(slices.Clone(d.passwords), func(password string) bool {
		return isWrongPassword(credentials{password, now.files}.logIn(d.address))
	})
	d.claim(slices.Equal(accepted, []string{now.password}), fmt.Sprintf("the server refuses all %d earlier passwords", len(d.passwords)-1))

	old := d.leaves[:len(d.leaves)-1]
	trusted := slices.ContainsFunc(old, func(files map[string][]byte) bool {
		with := map[string][]byte{pki.TLSCert: files[pki.TLSCert], pki.TLSKey: files[pki.TLSKey], pki.CACert: now.files[pki.CACert]}
		return credentials{now.password, with}.logIn(d.address) == nil || signs(now.files[pki.CACert], files[pki.TLSCert])
	})
	d.claim(!trusted && now.logIn(d.address) == nil, fmt.Sprintf("neither the server nor the clients trust any of the %d earlier CAs", len(old)))
}
