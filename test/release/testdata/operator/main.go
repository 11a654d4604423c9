// This operator is built against each release and against today's code. It reconciles the
// Database "db" once, and prints the method, path and status of each write that it sends.
//
// Each other file uses what one release added, and is left out of builds for earlier ones.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit"
)

// Database is the owner.
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Token   string `json:"token"`   // a change replaces the unstaged values
		Request string `json:"request"` // a change starts the staged rotations
	} `json:"spec"`
}

func (d *Database) DeepCopyObject() runtime.Object {
	return &Database{d.TypeMeta, *d.ObjectMeta.DeepCopy(), d.Spec}
}

type operator struct {
	*secretkit.Writer
	db      *Database
	now     time.Time
	advance bool
}

var (
	ctx = logr.NewContext(context.Background(), funcr.New(func(_, line string) { log.Print(line) }, funcr.Options{}))
	// features has the parts of a reconcile, by the release that first had them.
	features = map[string]func(operator){}
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type writePrinter struct{ http.RoundTripper }

func (p writePrinter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := p.RoundTripper.RoundTrip(req)
	if err == nil && req.Method != http.MethodGet {
		fmt.Println(req.Method, req.URL.Path, resp.StatusCode)
	}
	return resp, err
}

func main() {
	o := operator{db: &Database{}}
	kubeconfig := flag.String("config", "", "the kubeconfig file")
	namespace := flag.String("namespace", "", "the Database's namespace")
	flag.TextVar(&o.now, "now", time.Time{}, "the current time")
	flag.BoolVar(&o.advance, "advance", false, "end the current stage of each rotation")
	flag.Parse()
	logf.SetLogger(logr.FromContextOrDiscard(ctx))

	version := schema.GroupVersion{Group: "example.com", Version: "v1"}
	scheme.Scheme.AddKnownTypes(version, o.db)
	metav1.AddToGroupVersion(scheme.Scheme, version)
	file := must(clientcmd.LoadFromFile(*kubeconfig))
	config := must(clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig())
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return writePrinter{next} })
	c := must(client.New(config, client.Options{}))
	o.Writer = &secretkit.Writer{Client: c, Live: c}

	check(c.Get(ctx, client.ObjectKey{Namespace: *namespace, Name: "db"}, o.db))
	for _, release := range flag.Args() {
		features[release](o)
	}
}

func (o operator) deployment(name string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: o.db.Namespace, Name: name}}
}

// fillIn gives a Deployment that does not exist yet its required fields.
func fillIn(d *appsv1.Deployment) (isNew bool) {
	if d.Spec.Selector != nil {
		return false
	}
	d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": d.Name}}
	d.Spec.Template.Labels = map[string]string{"app": d.Name}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", Image: "example.com/web:1"}}
	return true
}
