package gallery

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// App is the custom resource that every reconciler in this package reconciles.
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AppSpec   `json:"spec"`
	Status AppStatus `json:"status,omitzero"`
}

// AppSpec is the desired state of an App.
type AppSpec struct {
	// Labels are set on the App's Secrets.
	Labels map[string]string `json:"labels,omitempty"`
	Host   string            `json:"host,omitempty"`
	Debug  bool              `json:"debug,omitempty"`
	Cache  bool              `json:"cache,omitempty"`
	// Copies names additional Secrets that hold a copy of the source's password.
	Copies []string `json:"copies,omitempty"`
	// PasswordSecret selects a source, for the reconcilers that do not use SourceName.
	PasswordSecret SecretRef `json:"passwordSecret,omitzero"`
}

// SecretRef selects a key of a Secret.
type SecretRef struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Key       string `json:"key,omitempty"`
}

// AppStatus is the observed state of an App.
type AppStatus struct {
	SecretName string             `json:"secretName,omitempty"`
	URL        string             `json:"url,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// AppList is a list of Apps.
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []App `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (a *App) DeepCopyObject() runtime.Object {
	out := *a
	a.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Labels = maps.Clone(a.Spec.Labels)
	out.Spec.Copies = slices.Clone(a.Spec.Copies)
	out.Status.Conditions = slices.Clone(a.Status.Conditions)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (l *AppList) DeepCopyObject() runtime.Object {
	out := &AppList{TypeMeta: l.TypeMeta}
	l.DeepCopyInto(&out.ListMeta)
	for i := range l.Items {
		out.Items = append(out.Items, *l.Items[i].DeepCopyObject().(*App))
	}
	return out
}

// Scheme holds App and the core, apps and batch groups.
var Scheme = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(appsv1.AddToScheme(scheme))
	utilruntime.Must(batchv1.AddToScheme(scheme))
	version := schema.GroupVersion{Group: "gallery.example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &App{}, &AppList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}()
