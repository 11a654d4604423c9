package sim_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/sim"
)

const (
	onePod      = `{"containers":[{"name":"app","image":"app:1"}]}`
	selectedPod = `{"selector":{"matchLabels":{"app":"a"}},"template":{"metadata":{"labels":{"app":"a","tier":"b"}},"spec":` + onePod + `}}`
	jobSpec     = `{"template":{"spec":{"restartPolicy":"Never","containers":[{"name":"app","image":"app:1"}]}}}`
	oneClaim    = `[{"metadata":{"name":"data"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}]`
)

// leastSpecs hold no more than the real server requires.
var leastSpecs = map[string]string{
	"Deployment": selectedPod, "ReplicaSet": selectedPod, "StatefulSet": selectedPod, "DaemonSet": selectedPod,
	"Job":     jobSpec,
	"CronJob": `{"schedule":"@daily","jobTemplate":{"spec":` + jobSpec + `}}`,
	"Pod":     onePod,
	"Service": `{"selector":{"app":"a"},"ports":[{"name":"web","port":80}]}`,
}

// podEdits are valid in any pod spec, and leave out something that has a default.
func podEdits(path string) [][]edit {
	container := func(rest string) string { return `[{"name":"app","image":"app:1",` + rest + `}]` }
	var images []string
	for i, image := range []string{"app", "app:latest", "host:5000/app", "host:5000/app:1", "app@sha256:", "app:latest@sha256:"} {
		image = strings.Replace(image, "sha256:", "sha256:"+strings.Repeat("a", 64), 1)
		images = append(images, fmt.Sprintf(`{"name":"init%d","image":%q}`, i, image))
	}
	const podName = `{"path":"name","fieldRef":{"fieldPath":"metadata.name"}}`
	return [][]edit{
		edits(path+"|containers",
			container(`"ports":[{"containerPort":80}],"resources":{"limits":{"cpu":"0.0001","memory":"1024Mi"}},
				"env":[{"name":"A","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}},{"name":"B","valueFrom":{"resourceFieldRef":{"resource":"limits.cpu"}}}],
				"livenessProbe":{"httpGet":{"port":80}},"readinessProbe":{"grpc":{"port":80},"periodSeconds":3},"startupProbe":{"exec":{"command":["a"]}},
				"lifecycle":{"preStop":{"httpGet":{"port":80}}}`),
			container(`"imagePullPolicy":"Never"`), container(`"imagePullPolicy":"IfNotPresent"`)),
		edits(path+"|initContainers", "["+strings.Join(images, ",")+"]"),
		edits(path+"|volumes", `[{"name":"a"},{"name":"b","secret":{"secretName":"b"}},{"name":"c","configMap":{"name":"c"}},
			{"name":"d","downwardAPI":{"items":[`+podName+`]}},{"name":"e","hostPath":{"path":"/e"}},
			{"name":"f","projected":{"sources":[{"serviceAccountToken":{"path":"token"}},{"downwardAPI":{"items":[`+podName+`]}}]}},
			{"name":"g","ephemeral":{"volumeClaimTemplate":{"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}}}]`,
			`[{"name":"b","secret":{"secretName":"b","defaultMode":256}}]`),
		edits(path+"|serviceAccountName", `"app"`),
		edits(path+"|hostNetwork", `true`),
		edits(path+"|terminationGracePeriodSeconds", `0`, `30`, `null`),
		edits(path+"|nodeSelector", `{"disk":"fast"}`),
	}
}

var otherSelector = edit{"spec|selector", `{"matchLabels":{"app":"a","tier":"b"}}`}

var workloadEdits = map[string][][]edit{
	"Deployment": {{otherSelector}, edits("spec|replicas", `0`, `null`), edits("spec|strategy|rollingUpdate|maxSurge", `1`, `null`)},
	"DaemonSet":  {{otherSelector}, edits("metadata|annotations|a", `"b"`), edits("spec|updateStrategy", `{"type":"OnDelete"}`, `{}`)},
	"StatefulSet": {
		{otherSelector}, edits("spec|volumeClaimTemplates", oneClaim), edits("spec|serviceName", `"a"`), edits("spec|podManagementPolicy", `"Parallel"`, `null`),
		edits("spec|updateStrategy", `{"type":"RollingUpdate"}`, `{"rollingUpdate":{}}`), edits("spec|revisionHistoryLimit", `1`), edits("spec|replicas", `2`),
	},
	"Job": {edits("spec|parallelism", `2`), edits("spec|completions", `2`), edits("spec|suspend", `true`, `false`), edits("metadata|labels|a", `"b"`)},
}

func TestWorkloadsMatchTheRealServer(t *testing.T) {
	scripts := map[string]script{}
	for kind, path := range map[string]string{
		"Deployment": "spec|template|spec", "ReplicaSet": "spec|template|spec", "StatefulSet": "spec|template|spec", "DaemonSet": "spec|template|spec",
		"Job": "spec|template|spec", "CronJob": "spec|jobTemplate|spec|template|spec", "Pod": "spec",
	} {
		call := callsOn(kind)
		full := []edit{someLabel}
		for _, field := range podEdits(path) {
			full = append(full, field[0])
		}
		scripts[kind+" with the least spec"] = script{"OK", []operation{call("create", someLabel), call("update")}}
		scripts[kind+" with a full pod spec"] = script{"OK", []operation{call("create", full...), call("update")}}
		if kind != "Pod" {
			scripts[kind+" applied"] = script{"OK", []operation{call("apply", full...), call("apply", append(full, edit{"metadata|annotations|a", `"b"`})...)}}
		}
		if leastSpecs[kind] == selectedPod {
			scripts[kind+" with a new selector"] = script{"Invalid", []operation{call("create"), call("update", otherSelector)}}
		}
	}
	deployment, set, daemons, job := callsOn("Deployment"), callsOn("StatefulSet"), callsOn("DaemonSet"), callsOn("Job")
	typed := func(op operation) operation { op.Form = "typed"; return op }
	claims, placed := edit{"spec|volumeClaimTemplates", oneClaim}, edit{"spec|template|spec|nodeSelector|disk", `"fast"`}
	indexed := []edit{{"spec|completionMode", `"Indexed"`}, {"spec|completions", `1`}, {"spec|backoffLimitPerIndex", `1`}}
	for name, s := range map[string]script{
		"applier does not own the defaults":  {"OK", []operation{deployment("apply"), by("two", deployment("apply", edit{"spec|replicas", `2`}))}},
		"creator owns the defaults":          {"Conflict", []operation{deployment("create"), by("two", deployment("apply", edit{"spec|replicas", `2`}))}},
		"old name of the service account":    {"OK", []operation{deployment("create", edit{"spec|template|spec|serviceAccount", `"app"`})}},
		"Recreate strategy":                  {"OK", []operation{deployment("create", edit{"spec|strategy|type", `"Recreate"`})}},
		"claims sent again without defaults": {"OK", []operation{typed(set("create", claims)), typed(set("update", claims)), set("update", claims)}},
		"claims added":                       {"Invalid", []operation{set("create"), set("update", claims)}},
		"StatefulSet's mutable fields": {"OK", []operation{set("create"), set("update", placed, edit{"spec|replicas", `2`},
			edit{"spec|revisionHistoryLimit", `1`}, edit{"spec|minReadySeconds", `1`}, edit{"spec|updateStrategy", `{"type":"RollingUpdate"}`})}},
		"DaemonSet counts its templates":  {"OK", []operation{daemons("create"), daemons("update", placed), daemons("update", edit{"metadata|annotations", `null`})}},
		"Job's template changed":          {"Invalid", []operation{job("create"), job("update", placed)}},
		"suspended Job placed":            {"OK", []operation{job("create", edit{"spec|suspend", `true`}), job("update", placed)}},
		"Job's completions changed":       {"Invalid", []operation{job("create"), job("update", edit{"spec|completions", `2`})}},
		"indexed Job resized":             {"OK", []operation{job("create", indexed...), job("update", edit{"spec|completions", `2`}, edit{"spec|parallelism", `2`})}},
		"Job takes its template's labels": {"OK", []operation{job("create", edit{"spec|template|metadata|labels|a", `"b"`})}},
		"Job with no labels":              {"OK", []operation{job("create")}},
		"Job with a failure policy": {"OK", []operation{job("create",
			edit{"spec|podFailurePolicy|rules", `[{"action":"Ignore","onPodConditions":[{"type":"DisruptionTarget"}]}]`})}},
		"Job with a manual selector": {"OK", []operation{job("create", edit{"spec|manualSelector", `true`},
			edit{"spec|selector|matchLabels|a", `"b"`}, edit{"spec|template|metadata|labels|a", `"b"`})}},
	} {
		scripts[name] = s
	}
	compareScripts(t, scripts)
}

func TestRandomWorkloadsMatchTheRealServer(t *testing.T) {
	var kinds []*rapid.Generator[[]operation]
	for _, kind := range []string{"StatefulSet", "Job", "DaemonSet", "Deployment"} {
		kinds = append(kinds, genWrites(slices.Concat(workloadEdits[kind], podEdits("spec|template|spec")), kind))
	}
	compareSeeded(t, 10, rapid.OneOf(kinds...))
}

func TestServicesMatchTheRealServer(t *testing.T) {
	call := callsOn("Service")
	typed := func(name string) edit { return edit{"spec|type", `"` + name + `"`} }
	fresh, headless := edit{"spec", leastSpecs["Service"]}, edit{"spec|clusterIP", `"None"`}
	external := edit{"spec|externalName", `"db.example.com"`}
	compareScripts(t, map[string]script{
		"update keeps the cluster IP": {"OK", []operation{call("create"), call("update", fresh)}},
		"update keeps the node ports": {"OK", []operation{call("create", typed("NodePort")), call("update", fresh, typed("NodePort"))}},
		"applied":                     {"OK", []operation{call("apply"), by("two", call("apply", edit{"spec|sessionAffinity", `"ClientIP"`}))}},
		"applied after a create":      {"OK", []operation{call("create"), by("two", call("apply", edit{"metadata|labels|a", `"b"`}))}},
		"headless":                    {"OK", []operation{call("create", headless)}},
		"headless with no selector":   {"OK", []operation{call("create", headless, edit{"spec|selector", `null`})}},
		"made headless":               {"Invalid", []operation{call("create"), call("update", headless)}},
		"load balancer made internal": {"OK", []operation{call("create", typed("LoadBalancer")), call("update", typed("ClusterIP"))}},
		"external name":               {"OK", []operation{call("create", typed("ExternalName"), external)}},
		"made an external name":       {"OK", []operation{call("create"), call("update", typed("ExternalName"), external)}},
	})
}

func TestServicesGetDistinctAddressesInEveryClusterAlike(t *testing.T) {
	addresses := func() (all []string) {
		c := newCluster(t, sim.Options{}).Client()
		for i := range 150 { // Enough for the first choices of node ports to collide.
			s := &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("db", i)},
				Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Name: "a", Port: 1}, {Name: "b", Port: 2}}},
			}
			must(t, c.Create(t.Context(), s))
			all = append(all, s.Spec.ClusterIP, fmt.Sprint(s.Spec.Ports[0].NodePort), fmt.Sprint(s.Spec.Ports[1].NodePort))
		}
		return all
	}
	all := addresses()
	if !slices.Equal(all, addresses()) {
		t.Error("two clusters gave different addresses")
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(all))); len(distinct) != len(all) {
		t.Errorf("%d of %d addresses are distinct", len(distinct), len(all))
	}
}

func TestEmptyWorkloadsAreAcceptedAndSettle(t *testing.T) {
	cluster := newCluster(t, sim.Options{})
	ctx, c := t.Context(), cluster.Client()
	deployment := &appsv1.Deployment{}
	for _, obj := range []client.Object{
		deployment, &appsv1.StatefulSet{}, &appsv1.DaemonSet{}, &batchv1.Job{}, &batchv1.CronJob{}, &corev1.Pod{}, &corev1.Service{},
	} {
		obj.SetNamespace("shop")
		obj.SetName("db")
		must(t, c.Create(ctx, obj))
		before := cluster.Revision()
		must(t, c.Update(ctx, obj))
		if cluster.Revision() != before {
			t.Errorf("writing back a %T changed it", obj)
		}
	}
	deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}
	must(t, c.Update(ctx, deployment))
}

// hideGenerated replaces what each cluster makes up in its own way, and drops
// what the real server's admission plugins add to a Pod.
func (s *side) hideGenerated(content map[string]any) {
	if _, pod, _ := unstructured.NestedFieldNoCopy(content, "spec", "containers"); pod {
		for _, path := range [][]string{{"spec", "tolerations"}, {"spec", "priority"}, {"spec", "preemptionPolicy"}, {"status", "qosClass"}} {
			unstructured.RemoveNestedField(content, path...)
		}
	}
	var walk func(key string, value any) any
	walk = func(key string, value any) any {
		switch value := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				value[key] = walk(key, value[key])
			}
		case []any:
			for i := range value {
				value[i] = walk(key, value[i])
			}
		default:
			if (strings.HasPrefix(key, "clusterIP") && value != "None") || key == "nodePort" || strings.HasSuffix(key, "controller-uid") {
				return s.alias(fmt.Sprint("generated ", value))
			}
		}
		return value
	}
	walk("", content)
}

// The real server's admission also adds a finalizer, which only a controller removes.
func TestANewClaimIsPendingAsOnTheRealServer(t *testing.T) {
	plane := still.Get(t)
	simulated, err := sim.New(sim.Options{})
	if err != nil {
		t.Fatal(err)
	}
	want := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: plane.Namespace(t), Name: "data"}}
	want.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	want.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	got := want.DeepCopy()
	if err := errors.Join(plane.Client.Create(t.Context(), want), simulated.Client().Create(t.Context(), got)); err != nil {
		t.Fatal(err)
	}
	if d := cmp.Diff(want.Spec, got.Spec) + cmp.Diff(want.Status, got.Status); d != "" {
		t.Errorf("claim (-real +simulated):\n%s", d)
	}
}
