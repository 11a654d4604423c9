package clustertest

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

// A layout says where an App's password rotates, and how it gets to the second cluster.
type layout string

const (
	homeOnly layout = "home"    // It rotates at home, and stays there.
	derived  layout = "derived" // It rotates at home, and goes through Result.Source.
	copied   layout = "copied"  // It rotates at home, and goes through EnsureCopy.
	remote   layout = "remote"  // It rotates in the second cluster.
)

type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              AppSpec   `json:"spec"`
	Status            AppStatus `json:"status"`
}

type AppSpec struct {
	Layout layout `json:"layout"`
	// A new Token starts a rotation, which does not leave the stage HoldIn.
	Token  string       `json:"token"`
	HoldIn policy.Stage `json:"holdIn"`
	// Edits changes only to cause a reconcile.
	Edits int `json:"edits"`
}

type AppStatus struct {
	Rotation   rotation.Status    `json:"rotation"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

func (a *App) DeepCopyObject() runtime.Object {
	return &App{a.TypeMeta, *a.DeepCopy(), a.Spec, AppStatus{*a.Status.Rotation.DeepCopy(), slices.Clone(a.Status.Conditions)}}
}

// reports tells whether the condition is for the current spec, and has this reason.
func (a *App) reports(reason string) bool {
	return slices.ContainsFunc(a.Status.Conditions, func(c metav1.Condition) bool {
		return c.ObservedGeneration == a.Generation && c.Reason == reason
	})
}

type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []App `json:"items"`
}

func (l *AppList) DeepCopyObject() runtime.Object {
	out := &AppList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*App))
	}
	return out
}

// homeScheme has App, of which the second cluster knows nothing.
func homeScheme() *runtime.Scheme {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v1"}
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypes(version, &App{}, &AppList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}
