package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/snapshot"
)

func init() { features["2ada47d"] = operator.staged }

func (o operator) staged() {
	passwords := o.passwords()
	authorities, leaves := o.certificates()
	member := must(o.Ensure(ctx, o.db, secretkit.Secret{
		Name: "member", Ownership: ownership.Options{Family: "members"}, Data: []policy.Entry{policy.Once("password", generate)},
	}))
	o.apply(member)

	clients := o.workload("clients", func(d *appsv1.Deployment, _ bool) {
		inherited, _, err := inheritAll.Metadata(o.db)
		check(err)
		must(metadata.ApplyToTemplate(d, &d.Spec.Template, inherited))
		for name, res := range passwords {
			must(res.Stamp(ctx, &d.Spec.Template, name, "password"))
		}
		for name, res := range leaves {
			must(res.Stamp(ctx, &d.Spec.Template, name))
		}
	})
	o.workload("server", func(d *appsv1.Deployment, _ bool) {
		must(passwords["token"].Stamp(ctx, &d.Spec.Template, "acl", "users.acl"))
		must(passwords["group"].Including(o.theirManifest()...).Stamp(ctx, &d.Spec.Template, "login"))
	})
	// These two start with the checksum of an operator that did not use the library.
	for name, res := range map[string]secretkit.Result{"checksum-once": member, "checksum-staged": passwords["token"]} {
		o.workload(name, func(d *appsv1.Deployment, isNew bool) {
			checksum := fmt.Sprintf("%x", sha256.Sum256(res.Data["password"]))
			if isNew {
				metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, "checksum", checksum)
			}
			must(res.ReplacingChecksum("checksum", checksum).Stamp(ctx, &d.Spec.Template, "db", "password"))
		})
	}

	if !o.advance {
		return
	}
	for name, res := range passwords {
		switch stage := res.Rotation("password").Stage; {
		case stage == policy.Proposed && name == "abandoned":
			must(res.Abandon(ctx, "password"))
		case stage != "" && must(res.RolledOut(ctx, clients, name, "password")):
			must(res.Advance(ctx, "password"))
		}
	}
	for name, ca := range authorities {
		if must(leaves[name].RolledOut(ctx, clients, name)) {
			must(ca.Advance(ctx, pki.CACert))
		}
	}
}

// passwords returns the Secrets that have the staged key "password", by name.
func (o operator) passwords() map[string]secretkit.Result {
	request := policy.Text(o.db.Spec.Request)
	onRequest := policy.Rotating("password", generate, policy.Triggers{Token: request})
	supplied := func(name string) policy.Entry {
		e := policy.Rotating("password", generate, policy.Triggers{})
		e.Supplied = snapshot.New(o.Live).Supplied(o.db, name, "password")
		return e
	}
	// With the second request, the user withdraws one password and offers another.
	withdrawn, offered := supplied("users-password-1"), supplied("")
	if o.db.Spec.Request != "1" {
		withdrawn, offered = offered, withdrawn
	}
	acl := policy.Always("users.acl", func(_ context.Context, d policy.Data) ([]byte, error) {
		rules := []string{"on", "~*", "+@all"}
		for _, key := range []string{"password", "password.next", "password.previous"} {
			if value, stored := d[key]; stored {
				rules = append(rules, ">"+string(value))
			}
		}
		return render.RedisACL([]render.Setting{{Key: "app", Value: rules}, {Key: "default", Value: []string{"off"}}})
	})

	results := map[string]secretkit.Result{}
	for name, entry := range map[string]policy.Entry{
		"token":     onRequest,
		"abandoned": onRequest,
		"guest":     onRequest,
		"inputs":    policy.Rotating("password", generate, policy.Triggers{Inputs: request}),
		"source":    policy.Always("password", request),
		"max-age":   policy.Rotating("password", generate, policy.Triggers{MaxAge: 30 * 24 * time.Hour, Now: o.now}),
		"supplied":  supplied("users-password-" + o.db.Spec.Request),
		"withdrawn": withdrawn,
		"offered":   offered,
		"group": {Update: policy.Replace, When: onRequest.When, Group: policy.Group{
			Keys: []string{"username", "password"},
			Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
				return policy.Data{"username": must(generate(ctx, nil)), "password": must(generate(ctx, nil))}, nil
			},
		}},
	} {
		entry.Staged = true
		if data := []policy.Entry{entry, acl}; name == "guest" {
			results[name] = must(o.EnsureKeys(ctx, o.db, secretkit.Keys{Name: name, Data: data}))
		} else {
			results[name] = must(o.Ensure(ctx, o.db, secretkit.Secret{Name: name, Data: data}))
		}
	}
	return results
}

// certificates returns each CA, and the Secret with its leaf and bundle, by the CA's name.
func (o operator) certificates() (authorities, leaves map[string]secretkit.Result) {
	authorities, leaves = map[string]secretkit.Result{}, map[string]secretkit.Result{}
	leaf := pki.Leaf{Hosts: []string{"db.shop.svc", "*.db.shop.svc", "10.0.0.1"}}
	supplied := func(name string) pki.CA {
		return pki.CA{Supplied: snapshot.New(o.Live).SuppliedKeys(o.db, name+"-"+o.db.Spec.Request), Leaves: []pki.Leaf{leaf}}
	}
	for name, ca := range map[string]pki.CA{
		"generated-ca":   {Token: policy.Text(o.db.Spec.Request)},
		"supplied-ca":    supplied("users-ca"),
		"supplied-chain": supplied("users-chain"),
	} {
		ca.CommonName, ca.Now = name, o.now
		authorities[name] = must(o.Ensure(ctx, o.db, secretkit.Secret{Name: name, Data: []policy.Entry{ca.Entry()}}))
		issuer := pki.Issuer{CA: authorities[name], Now: o.now}
		leaves[name] = must(o.Ensure(ctx, o.db, secretkit.Secret{
			Name: name + "-tls", Type: corev1.SecretTypeTLS, Data: []policy.Entry{issuer.Leaf(leaf), issuer.Bundle("bundle.crt")},
		}))
		must(o.Ensure(ctx, o.db, secretkit.Secret{Name: name + "-trust", Data: []policy.Entry{issuer.Bundle("bundle.crt")}}))
	}
	return authorities, leaves
}

func (o operator) workload(name string, mutate func(d *appsv1.Deployment, isNew bool)) *appsv1.Deployment {
	d := o.deployment(name)
	must(o.EnsureObject(ctx, o.db, d, inheritAll, func() error {
		mutate(d, fillIn(d))
		return nil
	}))
	return d
}

// apply writes a workload with server-side apply.
func (o operator) apply(res secretkit.Result) {
	labels := map[string]string{"app": "applied"}
	config := appsv1ac.Deployment("applied", o.db.Namespace).WithSpec(appsv1ac.DeploymentSpec().
		WithSelector(metav1ac.LabelSelector().WithMatchLabels(labels)).
		WithTemplate(corev1ac.PodTemplateSpec().WithLabels(labels).
			WithSpec(corev1ac.PodSpec().WithContainers(corev1ac.Container().WithName("web").WithImage("example.com/web:1")))))
	must(o.OwnConfig(ctx, o.db, config, inheritAll))
	must(res.StampConfig(ctx, config, "db"))
	check(o.Client.Apply(ctx, config, client.FieldOwner("operator"), client.ForceOwnership))
}
