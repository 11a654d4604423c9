package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func pkiSteps(s *demo) {
	host, port, err := net.SplitHostPort(s.webhookAddress)
	s.must(err)
	operator := s.operator("pki", "--webhook-host="+host, "--webhook-port="+port)

	cluster := named("pki.example.com/v1", "Cluster", "shop", "orders")
	servers := named("apps/v1", "StatefulSet", "shop", "orders")
	ready := func() writes {
		s.awaitReason(cluster, "Reconciled")
		operator.settle()
		return s.writes().of("Secret").where(func(w write) bool { return w.GetNamespace() == "shop" })
	}
	read := func(role, key string) string { return value(s.get(named("v1", "Secret", "shop", "orders-"+role)), key) }
	template := func() any { return s.get(servers).Object["spec"].(map[string]any)["template"] }
	signedBy := func(bundle string, pods int) bool {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(bundle))
		for i := range pods {
			pod := fmt.Sprint("orders-", i)
			pair, err := tls.X509KeyPair([]byte(read("tls", pod+".crt")), []byte(read("tls", pod+".key")))
			s.must(err)
			if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: pod + ".orders.shop.svc"}); err != nil || read("tls", pod+".p12") == "" {
				return false
			}
		}
		return true
	}

	s.step("Start the operator, with no certificate for its webhook.")
	if s.simulated {
		s.await("the webhook's CA", func() bool { return s.exists(named("v1", "Secret", "pki-system", "pki-webhook-ca")) })
		s.claim(value(s.get(named("v1", "Secret", "pki-system", "pki-webhook-ca")), "ca.crt") != "", "it made a CA for the webhook, which the simulated cluster does not call")
	} else {
		bad := named("pki.example.com/v1", "Cluster", "default", "typo")
		bad.Object["spec"] = map[string]any{"image": "example.com/db-server:1", "clientTemplates": map[string]any{"pgpass": "{{ .pasword }}"}}
		var refusal string
		s.await("the webhook to answer", func() (answered bool) {
			_, refusal, answered = strings.Cut(fmt.Sprint(s.client.Create(s.ctx, bad.DeepCopy(), client.DryRunAll)), "denied the request: ")
			return answered
		})
		s.claim(strings.Contains(refusal, "pgpass"), "the API server trusts the webhook, which refuses a broken template: "+refusal)
	}

	s.step("Create a Cluster of three servers.")
	s.createSample("shop")
	s.claim(len(ready()) == 4, "four Secrets were written, once each")
	s.claim(signedBy(read("client", "ca.crt"), 3), "each pod has a keystore, and a certificate for its own name that the clients trust")
	password := read("client", "password")
	s.claim(strings.HasPrefix(read("auth", "password.scram"), "SCRAM-SHA-256$"), "the servers get a SCRAM hash of the password")
	s.claim(strings.Contains(read("client", "jdbc-url"), "password="+password), "the clients get "+strings.ReplaceAll(read("client", "jdbc-url"), password, "***"))

	s.step("Restart the operator.")
	operator.restart()
	s.claim(len(ready()) == 0, "it reconciled, and wrote nothing")

	s.step("Scale to five servers, and ask for a .pgpass file with a template.")
	before := template()
	patch := []byte(`{"spec":{"replicas":5,"clientTemplates":{"pgpass":"*:*:*:{{ .username }}:{{ .password }}"}}}`)
	s.await("the webhook to be back", func() bool {
		return s.client.Patch(s.ctx, cluster.DeepCopy(), client.RawPatch(types.MergePatchType, patch)) == nil
	})
	ready()
	s.claim(signedBy(read("client", "ca.crt"), 5), "the two new pods have their certificates")
	s.claim(read("client", "pgpass") == "*:*:*:app:"+password, "the clients' Secret has the new key")
	s.claim(reflect.DeepEqual(before, template()), "the pod template is the same, so no server restarts")

	s.step("Ask for a new CA, by changing an annotation.")
	old := read("ca", "ca.crt")
	status := func(name string) string { return field(s.get(cluster), "status", "ca", name) }
	s.patch(cluster, `{"metadata":{"annotations":{"pki.example.com/rotate-ca":"2"}}}`)
	s.await("the replacement to wait", func() bool { return status("waitingFor") != "" })
	ready()
	next := read("ca", "ca.crt.next")
	trustsBoth := func() bool {
		return strings.Contains(read("tls", "ca.crt"), old) && strings.Contains(read("tls", "ca.crt"), next)
	}
	s.claim(next != "" && trustsBoth() && signedBy(old, 5), "the servers are to trust both CAs, and the old one still signs")
	s.claim(status("stage") == "Proposed", "the status says that "+status("waitingFor"))

	// No pod runs here, so the demo writes the status of a finished rollout.
	rollOut := func(nextStage string) {
		finished := fmt.Appendf(nil, `{"status":{"observedGeneration":%d,"replicas":5,"updatedReplicas":5,"readyReplicas":5}}`, s.get(servers).GetGeneration())
		s.must(s.client.Status().Patch(s.ctx, servers.DeepCopy(), client.RawPatch(types.MergePatchType, finished)))
		s.await("the stage to end", func() bool { return status("stage") == nextStage })
		ready()
	}
	s.step("Let the StatefulSet finish its rollout.")
	rollOut("Published")
	s.claim(trustsBoth() && signedBy(next, 5), "the new CA has signed all five certificates")

	s.step("Let it finish the next rollout.")
	rollOut("")
	s.claim(read("tls", "ca.crt") == next && read("client", "ca.crt") == next, "the servers and the clients trust only the new CA")
}
