//go:build api

package release

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// buildOperator builds files of testdata against the library in a folder.
func buildOperator(t *testing.T, library string, files ...string) string {
	program := filepath.Join(t.TempDir(), "operator")
	command := []string{"go", "build", "-o", program}
	for _, file := range files {
		source, err := filepath.Abs(filepath.Join("testdata", file))
		must(t, err)
		command = append(command, source)
	}
	run(t, library, nil, command...)
	return program
}

func reconcile(t *testing.T, program, cluster string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(cluster), os.Stderr
	out, err := cmd.Output()
	must(t, err)
	return string(out)
}

func TestReleaseAndTodaysCodeOpenWhatTheOtherStores(t *testing.T) {
	released, today := buildOperator(t, checkOutRelease(t), "operator/main.go"), buildOperator(t, root, "operator/main.go")
	for name, c := range map[string]struct{ writer, reader string }{"an upgrade": {released, today}, "a rollback": {today, released}} {
		cluster := "{}"
		for _, token := range []string{"1", "2", "3", "1"} {
			before := cluster
			cluster = reconcile(t, c.writer, cluster, token, token)
			if cluster == before {
				t.Fatalf("the token %s changes nothing", token)
			}
			// The output has each resourceVersion, and the pod template.
			if after := reconcile(t, c.reader, cluster, token); after != cluster {
				t.Errorf("%s at the token %s changes\n%s\nto\n%s", name, token, cluster, after)
			}
		}
	}
}

func TestReleaseLeavesARotationWhereItIs(t *testing.T) {
	released := buildOperator(t, checkOutRelease(t), "rotating/main.go", "rotating/released.go")
	today := buildOperator(t, root, "rotating/main.go", "rotating/staged.go")
	// values returns all but the derived one, by Secret and key, and the ages that are recorded.
	values := func(cluster string) map[string]string {
		var secrets corev1.SecretList
		must(t, json.Unmarshal([]byte(cluster), &secrets))
		all := map[string]string{}
		for _, s := range secrets.Items {
			all[s.Name+" origins"] = s.Annotations["secretkit/origins"]
			for key, value := range s.Data {
				all[s.Name+"/"+key] = string(value)
			}
			delete(all, s.Name+"/acl")
		}
		return all
	}
	cluster := reconcile(t, released, "{}", "1")
	first := values(cluster)
	var next string
	for _, step := range []struct{ arg, stageKey string }{{"1", ""}, {"2", "password.next"}, {"2+", "password.previous"}, {"2+", ""}} {
		cluster = reconcile(t, today, cluster, step.arg)
		want := values(cluster)
		for _, name := range []string{"token", "inputs", "group", "theirs"} {
			for _, key := range []string{"password.next", "password.previous"} {
				if _, stored := want[name+"/"+key]; stored != (key == step.stageKey) {
					t.Fatalf("after %q, %s/%s is stored: %t", step.arg, name, key, stored)
				}
			}
		}
		next = cmp.Or(next, want["inputs/password.next"])
		for _, program := range []string{released, today} {
			request := step.arg[:1]
			if cluster = reconcile(t, program, cluster, request, request); !maps.Equal(want, values(cluster)) {
				t.Fatalf("after %q, a rollback or the next upgrade changes\n%v\nto\n%v", step.arg, want, values(cluster))
			}
		}
	}
	if got := values(cluster)["inputs/password"]; got != next || got == first["inputs/password"] {
		t.Error("it does not end with the value that was proposed")
	}
}
