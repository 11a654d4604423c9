package render_test

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

func show(file []byte, err error) {
	if err != nil {
		fmt.Println(err)
	}
	fmt.Print(string(file))
}

func ExamplePython() {
	show(render.Python([]render.Setting{
		render.Comment("Written by the operator. Edits are lost."),
		render.Preamble("import os"),
		{Key: "DB_PASSWORD", Value: "a\"b'c\\d\nimport os"},
		{Key: "DEBUG", Value: true, Omit: true},
		{Key: "REDIRECT_TO_OBJECT_STORAGE", Value: true},
		{Key: "ALLOWED_HOSTS", Value: []string{"shop.example.com"}},
		{Key: "POD", Value: render.PythonCode(`os.environ["HOSTNAME"]`)},
	}))
	// Output:
	// # Written by the operator. Edits are lost.
	// import os
	// DB_PASSWORD = "a\"b'c\\d\nimport os"
	// REDIRECT_TO_OBJECT_STORAGE = True
	// ALLOWED_HOSTS = [
	//     "shop.example.com",
	// ]
	// POD = os.environ["HOSTNAME"]
}

func ExampleOverride() {
	base := []render.Setting{
		{Key: "WORKERS", Value: 2},
		{Key: "SECRET_KEY", Value: "generated"},
	}
	// In a resource this is a runtime.RawExtension or a map.
	custom := json.RawMessage(`{"TIME_ZONE": "UTC", "WORKERS": 8}`)
	settings, err := render.Override(base, custom, "SECRET_KEY")
	if err != nil {
		fmt.Println(err)
		return
	}
	show(render.Python(settings))

	_, err = render.Override(base, map[string]string{"SECRET_KEY": "mine"}, "SECRET_KEY")
	fmt.Println(err)
	// Output:
	// WORKERS = 8
	// SECRET_KEY = "generated"
	// TIME_ZONE = "UTC"
	// render.Override: protected settings cannot be overridden; remove "SECRET_KEY"
}

func ExampleTable() {
	type Spec struct {
		Redirect, HideGuarded bool
		Workers               *int32
	}
	table := render.Table[Spec]{
		render.Flag("REDIRECT_TO_OBJECT_STORAGE", func(s Spec) bool { return s.Redirect }),
		render.Flag("HIDE_GUARDED_DISTRIBUTIONS", func(s Spec) bool { return s.HideGuarded }),
		render.Optional("WORKERS", func(s Spec) *int32 { return s.Workers }),
	}
	applied, current := Spec{Redirect: true, HideGuarded: true}, Spec{Redirect: true}

	show(render.Python(table.Settings(current)))
	fmt.Println(table.Changed(applied, current))
	// Output:
	// REDIRECT_TO_OBJECT_STORAGE = True
	// [HIDE_GUARDED_DISTRIBUTIONS] <nil>
}

func ExampleYAML() {
	show(render.YAML([]render.Setting{
		{Key: "country", Value: "no"},
		{Key: "servers", Value: []map[string]any{{"port": 5432, "host": "db"}}},
	}))
	// Output:
	// country: "no"
	// servers:
	//   - host: "db"
	//     port: 5432
}

func ExampleShell() {
	show(render.Shell([]render.Setting{{Key: "PASSWORD", Value: "it's $HOME"}}))
	// Output: export PASSWORD='it'\''s $HOME'
}

func ExampleINI() {
	settings := []render.Setting{
		{Key: "database", Value: []render.Setting{{Key: "password", Value: "50%off#1; x=y"}}},
	}
	show(render.INI(settings))
	show(render.INIPython(settings))
	show(render.INIGo(settings))
	// Output:
	// render.INI: setting "database"."password": needs escaping or quoting, on which configparser and go-ini disagree; use INIPython or INIGo
	// [database]
	// password = 50%%off#1; x=y
	// [database]
	// password = `50%off#1; x=y`
}

func ExampleURI() {
	show(render.URI(render.Connection{
		Scheme: "postgresql", Host: "2001:db8::1", Port: 5432, Database: "shop",
		User: "app", Password: "p@ss:w/rd,=",
		Params: []render.Setting{{Key: "sslmode", Value: "verify-full"}},
	}))
	// Output: postgresql://app:p%40ss%3Aw%2Frd%2C%3D@[2001:db8::1]:5432/shop?sslmode=verify-full
}

func ExampleAppendTemplates() {
	fromSpec := map[string]string{"url": "jdbc:postgresql://db/app?password={{ .password | urlquery }}"}

	entries := render.AppendTemplates([]policy.Entry{
		policy.Always("password", policy.Text("p@ss word")),
		policy.Once("admin-password", policy.Password(32)), // not offered
	}, fromSpec, "password")

	// A controller passes the entries to Writer.Ensure instead.
	decision, err := policy.Decide(context.Background(), policy.Stored{}, entries)
	show(decision.Data["url"], err)
	// Output: jdbc:postgresql://db/app?password=p%40ss%20word
}

func ExampleParseTemplate() {
	_, err := render.ParseTemplate("user={{ .username }}\npassword={{ .pasword }}", "username", "password")
	fmt.Println(err)
	// Output: render.ParseTemplate: line 2, column 13: this key is not offered; the keys are .username, .password
}

func ExampleJDBC() {
	for _, scheme := range []string{"postgresql", "mariadb", "sqlserver"} {
		show(render.JDBC(render.Connection{Scheme: scheme, Host: "db", Database: "shop", User: "app", Password: "p@ss;"}))
		fmt.Println()
	}
	// Output:
	// jdbc:postgresql://db/shop?user=app&password=p%40ss%3B
	// jdbc:mariadb://db/shop?user=app&password=p@ss;
	// jdbc:sqlserver://db;databaseName=shop;user=app;password={p@ss;}
}

func ExampleKubeconfig() {
	show(render.Kubeconfig(render.KubeLogin{Server: "https://api.example.com", SystemRoots: true, Token: "abc", Namespace: "shop"}))
	// Output:
	// apiVersion: "v1"
	// kind: "Config"
	// clusters:
	//   - name: "default"
	//     cluster:
	//       server: "https://api.example.com"
	// users:
	//   - name: "default"
	//     user:
	//       token: "abc"
	// contexts:
	//   - name: "default"
	//     context:
	//       cluster: "default"
	//       user: "default"
	//       namespace: "shop"
	// current-context: "default"
}
