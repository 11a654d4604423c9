// This program is an operator before and after it takes up staged rotation: it is built with
// released.go against the release, and with staged.go against today's code. It reads Secrets
// from standard input, reconciles once for each argument, and prints them.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
)

var ctx = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// An argument is a request, and then "+" if the stage is to end.
func main() {
	var secrets corev1.SecretList
	must(0, json.NewDecoder(os.Stdin).Decode(&secrets))
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "1"}}
	if len(secrets.Items) == 0 {
		secrets.Items = []corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "theirs"}}}
	}
	c := fake.NewClientBuilder().WithObjects(owner).WithLists(&secrets).Build()
	w := &secretkit.Writer{Client: c, Live: c}
	for _, arg := range os.Args[1:] {
		request, endsStage := strings.CutSuffix(arg, "+")
		generate, token := policy.Password(16), policy.Triggers{Token: policy.Text(request)}
		group := policy.Group{Keys: []string{"user", "password"}, Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
			return policy.Data{"user": must(generate(ctx, nil)), "password": must(generate(ctx, nil))}, nil
		}}
		acl := policy.Always("acl", func(_ context.Context, d policy.Data) ([]byte, error) {
			return fmt.Appendf(nil, "%s %s %s", d["password"], d["password.next"], d["password.previous"]), nil
		})
		for name, password := range map[string]policy.Entry{
			"token":  policy.Rotating("password", generate, token),
			"inputs": policy.Rotating("password", generate, policy.Triggers{Inputs: policy.Text(request)}),
			"group":  {Update: policy.Replace, Group: group, When: token},
			"theirs": policy.Rotating("password", generate, token),
		} {
			var res secretkit.Result
			if data := []policy.Entry{declare(password), acl}; name == "theirs" {
				res = must(w.EnsureKeys(ctx, owner, secretkit.Keys{Name: name, Data: data}))
			} else {
				res = must(w.Ensure(ctx, owner, secretkit.Secret{Name: name, Data: data}))
			}
			if endsStage {
				endStage(res)
			}
		}
	}
	must(0, c.List(ctx, &secrets))
	must(0, json.NewEncoder(os.Stdout).Encode(secrets))
}
