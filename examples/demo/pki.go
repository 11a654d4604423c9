package main

import (
	"crypto/tls"
	"crypto/x509"
	"reflect"
)

func pkiSteps(s *demo) {
	operator := s.operator("pki")
	cluster := named("pki.example.com/v1", "Cluster", "shop", "orders")
	ready := func() writes {
		s.awaitReason(cluster, "Reconciled")
		operator.settle()
		return s.writes().of("Secret")
	}
	// A second controller publishes the CA's certificate in a sixth Secret.
	private := func(w write) bool { return w.GetName() != "orders-ca-public" }
	secret := func(role string) *object { return s.get(named("v1", "Secret", "shop", "orders-"+role)) }

	s.step("Create a database Cluster.")
	s.createSample("shop")
	public := named("v1", "Secret", "shop", "orders-ca-public")
	s.await("the published CA", func() bool { return s.exists(public) })
	s.claim(len(ready().where(private)) == 5, "a CA, two certificates and two passwords were written, once each")
	public = s.get(public)
	s.claim(value(public, "ca.crt") == value(secret("ca"), "ca.crt") && value(public, "ca.key") == "", "the CA is published without its key")
	server, roots := secret("server"), x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(value(secret("ca"), "ca.crt")))
	pair, err := tls.X509KeyPair([]byte(value(server, "tls.crt")), []byte(value(server, "tls.key")))
	s.must(err)
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "orders.db.example.com"})
	s.claim(err == nil, "the server's certificate matches its key, its name and the CA")

	s.step("Restart the operator.")
	operator.restart()
	s.claim(len(ready()) == 0, "it reconciled, and wrote nothing")

	s.step("Edit a label: team becomes checkout.")
	s.patch(cluster, `{"spec":{"inheritedMetadata":{"labels":{"team":"checkout"}}}}`)
	changes := ready().where(private)
	relabelled := changes.where(func(w write) bool {
		return w.GetLabels()["team"] == "checkout" && w.before != nil && reflect.DeepEqual(w.before.Object["data"], w.Object["data"])
	})
	s.claim(len(changes) == 5 && len(relabelled) == 5, "all five Secrets have it now, and nothing was issued again")

	s.step("Ask for a new password, by changing an annotation.")
	old := value(secret("app"), "password")
	s.patch(cluster, `{"metadata":{"annotations":{"pki.example.com/rotate-app-password":"2"}}}`)
	status := func(name string) string { return field(s.get(cluster), "status", "appPassword", name) }
	s.await("the rotation to wait", func() bool { return status("waitingFor") != "" })
	ready()
	next := value(secret("app"), "password.next")
	s.claim(next != "" && next != old && value(secret("app"), "password") == old, "the database can read it in password.next, and clients still get the old one")
	s.claim(status("stage") == "Proposed", "the status says that the rotation is Proposed, and that "+status("waitingFor"))

	force := status("name")
	s.step("Skip the waits, by annotating the Secret with secretkit/force=" + force + ".")
	s.patch(secret("app"), `{"metadata":{"annotations":{"secretkit/force":"`+force+`"}}}`)
	s.await("the rotation to end", func() bool { return status("stage") == "" })
	published := ready().where(func(w write) bool {
		return value(w.object, "password") == next && value(w.object, "password.previous") == old
	})
	s.claim(len(published) > 0, "clients got the new password, with the old one beside it in password.previous")
	app := secret("app")
	s.claim(value(app, "password") == next && value(app, "password.previous")+value(app, "password.next") == "", "then the old one was dropped")
}
