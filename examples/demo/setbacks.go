package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/policy"
)

// supplyRejected supplies a password that the server accepts, and with which no client can start.
func (d *database) supplyRejected() {
	old, pods, kills := d.current(), d.readyClients(), d.killer.kills
	d.rejected = "p@ss/word that breaks a URL"
	d.must(d.client.Create(d.ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "mistake"}, Data: map[string][]byte{"password": []byte(d.rejected)},
	}))
	d.patch(d.resource, `{"spec":{"passwordSecretName":"mistake"}}`)
	d.await("a client to crash", func() bool { return d.crashed != "" })
	waitingFor := d.awaitNamed(d.crashed)
	fmt.Println("   status.password.waitingFor:", waitingFor)
	d.claim(strings.Contains(waitingFor, d.crashed+" is not ready"), "the new pod crashes, and the status names it")
	logins := d.logins.peek().logins
	d.await("more logins", func() bool { return d.logins.peek().logins > logins+20 })
	d.claim(slices.Equal(d.readyClients(), pods) && old.logIn(d.address) == nil, "both old pods go on, with the old password")

	// Neither stage can end between two looks, since each needs the node to start pods.
	d.patch(d.resource, `{"spec":{"passwordSecretName":null}}`)
	d.await("the password to be taken back", func() bool { return d.current().password != d.rejected })
	d.claim(d.current().password == old.password, "the rotation goes back to the old password")
	d.awaitRevoked(old)
	d.claim(isWrongPassword(credentials{d.rejected, old.files}.logIn(d.address)), "it ends, a generated password follows, and the server refuses the rejected one")
	d.claimNoFailure(kills)
}

// holdClient keeps one pod logging in with the old password after its Deployment has rolled out.
func (d *database) holdClient() {
	old, kills := d.current(), d.killer.kills
	d.stuck = slices.Max(d.readyClients()) // The status starts by naming the other one.
	d.ask("password")
	d.await("the other pods to roll", func() bool { return d.hasRolledOut(1) && !slices.Contains(d.readyClients(), d.stuck) })
	waitingFor := d.awaitNamed(d.stuck)
	fmt.Println("   status.password.waitingFor:", waitingFor)
	const annotation = "secretkit/change.orders-app"
	change := d.clients().Spec.Template.Annotations[annotation]
	fmt.Printf("   the pod template's %s: %s\n", annotation, change)
	d.claim(strings.Contains(waitingFor, d.stuck), "the Deployment has rolled out, and the status names the stuck pod")
	d.claim(strings.Contains(change, string(policy.ReasonTokenChanged)), "the pod template says why the pods rolled")

	// Drive polls after two seconds at first, and later after half of the time that it has waited.
	pause := 5 * time.Second
	if d.brief {
		pause = time.Second
	}
	d.awaitIdle("the operator to pause for "+pause.String(), pause, func() bool {
		return d.passwordStatus("waitingFor") == waitingFor || !d.isStaged("orders-app")
	})
	d.claim(old.logIn(d.address) == nil, fmt.Sprintf("the operator goes %s without a reconcile, and the old password stays valid", pause))

	d.stuck = ""
	d.awaitRevoked(old)
	d.claim(d.passwordStatus("waitingFor") == "", "once the pod is gone, the rotation ends and the server refuses the old password")
	d.claimNoFailure(kills)
}

// readyClients returns the sorted names of the clients' pods that are ready and not terminating.
func (d *database) readyClients() (names []string) {
	for _, pod := range d.listPods() {
		if pod.Labels["app"] == "shop" && pod.DeletionTimestamp == nil && readiness(&pod) == corev1.ConditionTrue {
			names = append(names, pod.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (d *database) passwordStatus(name string) string {
	return field(d.get(d.resource), "status", "password", name)
}

// awaitNamed returns status.password.waitingFor once it names the pod, or once the rotation is over.
func (d *database) awaitNamed(pod string) (waitingFor string) {
	d.await("the status to name pod "+pod, func() bool {
		waitingFor = d.passwordStatus("waitingFor")
		return strings.Contains(waitingFor, pod) || !d.isStaged("orders-app")
	})
	return waitingFor
}

// awaitRevoked waits until the server refuses a password, and the status shows no rotation.
func (d *database) awaitRevoked(old credentials) {
	d.await("the rotation to end", func() bool {
		return isWrongPassword(old.logIn(d.address)) && d.passwordStatus("stage") == ""
	})
}

// claimNoFailure leaves the logins to be counted with the trial's.
func (d *database) claimNoFailure(earlierKills int) {
	sum := d.logins.peek()
	d.claim(sum.logins > 0 && sum.firstFailure == nil,
		fmt.Sprintf("none of the %d logins so far failed%s; kills in this step: %d", sum.logins, sum.cause(), d.killer.kills-earlierKills))
}
