package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/snapshot"
)

func init() { features["6cf74a3"] = operator.unstaged }

var (
	generate = policy.Password(16)
	// Whatever the library adds to the owner must not reach a child through these patterns.
	inheritAll = ownership.Options{Inherit: metadata.Filter{Labels: []string{"*"}, Annotations: []string{"*"}}}
)

func (o operator) unstaged() {
	rotating := policy.Rotating("password", generate, policy.Triggers{Token: policy.Text(o.db.Spec.Token)})
	withPrevious := rotating
	withPrevious.Previous = "previous"
	app := must(o.Ensure(ctx, o.db, secretkit.Secret{Name: "app", Ownership: inheritAll, Data: append([]policy.Entry{
		policy.Once("key", generate), withPrevious,
		policy.Rotating("hash", generate, policy.Triggers{Inputs: policy.ValuesOf("password")}),
		{Update: policy.Replace, When: rotating.When, Group: policy.Group{
			Keys: []string{"tls.key", "tls.crt"},
			Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
				return policy.Data{"tls.key": []byte("kept"), "tls.crt": must(generate(ctx, nil))}, nil
			},
		}},
	}, renderedFiles()...)}))
	once := policy.Once("key", generate)
	must(o.Ensure(ctx, o.db, secretkit.Secret{Name: "immutable", Immutable: true, Data: []policy.Entry{once}}))
	must(o.Ensure(ctx, o.db, secretkit.Secret{
		Name: "away", Namespace: o.db.Namespace + "-system", Data: []policy.Entry{once, rotating},
		Ownership: ownership.Options{Retain: true, Reclaim: true},
	}))

	var version secretkit.Result
	options := inheritAll
	for _, options.Manager = range []string{"", "second"} {
		must(o.Ensure(ctx, o.db, secretkit.Secret{Name: "shared", Ownership: options, Data: []policy.Entry{once, rotating}}))
		must(o.EnsureKeys(ctx, o.db, secretkit.Keys{Name: "theirs", Manager: options.Manager, Data: []policy.Entry{once, rotating}}))
		version = must(o.EnsureVersioned(ctx, o.db, secretkit.Secret{Name: "config", Ownership: options, Data: []policy.Entry{
			once, policy.Always("token", policy.Text(o.db.Spec.Token)),
		}}, 2))
	}

	inherited := metadata.Inherit(o.db, inheritAll.Inherit)
	web := o.deployment("web")
	must(controllerutil.CreateOrUpdate(ctx, o.Client, web, func() error {
		fillIn(web)
		template := &web.Spec.Template
		must(ownership.SetInheritedDataAndOwnership(o.db, web, o.Client.Scheme(), inheritAll))
		must(metadata.Apply(template, inherited))
		must(app.Stamp(ctx, template, "app"))
		must(app.Stamp(ctx, template, "key", "key"))
		digest.Stamp(template, "manifest", must(digest.OfObjects(must(o.theirManifest()[0].Objects()))))
		template.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{
			SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: version.Name}},
		}}
		return nil
	}))
	unowned := o.deployment("unowned")
	must(controllerutil.CreateOrUpdate(ctx, o.Client, unowned, func() error {
		fillIn(unowned)
		must(metadata.Apply(unowned, inherited))
		must(metadata.ApplyAs("second", &unowned.Spec.Template, inherited))
		metav1.SetMetaDataAnnotation(&unowned.Spec.Template.ObjectMeta, "digest", app.Digest().String())
		return nil
	}))
}

func (o operator) theirManifest() []snapshot.Value {
	return must(snapshot.New(o.Live).Read(ctx, o.db, []snapshot.Ref{{Name: "theirs", Key: "manifest"}}, snapshot.ReadOptions{}))
}

func renderedFiles() (entries []policy.Entry) {
	add := func(key string, file func(password string) ([]byte, error)) {
		entries = append(entries, policy.Always(key, func(_ context.Context, d policy.Data) ([]byte, error) {
			return file(`:\@/ é` + string(d["password"]))
		}))
	}
	for key, format := range map[string]func([]render.Setting) ([]byte, error){
		"env": render.Dotenv, "ini": render.INI, "json": render.JSON, "properties": render.Properties,
		"py": render.Python, "sh": render.Shell, "toml": render.TOML, "yaml": render.YAML,
	} {
		add("settings."+key, func(password string) ([]byte, error) {
			return format([]render.Setting{{Key: "PASSWORD", Value: password}, {Key: "PORT", Value: 5432}})
		})
	}
	add("pgpass", func(password string) ([]byte, error) {
		return render.PGPass(render.Connection{Host: "*", User: "*", Password: password})
	})
	add("libpq", func(password string) ([]byte, error) {
		return render.Libpq(render.Connection{Host: "db", User: "app", Password: password})
	})
	add("docker", func(password string) ([]byte, error) {
		return render.DockerConfigJSON(render.Registry{Server: "example.com", Username: "app", Password: password})
	})
	for _, scheme := range []string{"amqp", "mongodb", "postgresql", "redis"} {
		add(scheme, func(password string) ([]byte, error) {
			return render.URI(render.Connection{
				Scheme: scheme, Host: "db", Port: 1234, User: "app", Password: password, Database: "0",
				Params: []render.Setting{{Key: "appName", Value: "a:b,c d"}},
			})
		})
	}
	return entries
}
