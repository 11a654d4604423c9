// +kubebuilder:object:generate=true
// +groupName=settings.example.com
// +versionName=v1

package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/secretkit/secretkit/metadata"
)

var groupVersion = schema.GroupVersion{Group: "settings.example.com", Version: "v1"}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypes(groupVersion, &App{}, &AppList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	return scheme
}

// App is a Django application: three Deployments that share one settings.py.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AppSpec   `json:"spec"`
	Status AppStatus `json:"status,omitempty"`
}

// InheritedMetadata implements ownership.Inheritor.
func (a *App) InheritedMetadata() metadata.Set { return a.Spec.InheritedMetadata }

// AppSpec is the desired state of an App.
type AppSpec struct {
	// Image is run with one argument: api, content, worker or migrate.
	//
	// +kubebuilder:validation:Pattern=`^\S+$`
	Image string `json:"image"`

	// DatabaseSecret names a Secret in this namespace with the keys host,
	// username and password, and optionally port and database.
	//
	// +kubebuilder:validation:MinLength=1
	DatabaseSecret string `json:"databaseSecret"`

	Flags `json:",inline"`

	// CustomSettings override the operator's settings. They cannot set SECRET_KEY, the
	// database's address or login, or a flag.
	//
	// +kubebuilder:pruning:PreserveUnknownFields
	CustomSettings *runtime.RawExtension `json:"customSettings,omitempty"`

	// InheritedMetadata is added to every object that the operator creates for this App.
	InheritedMetadata metadata.Set `json:"inheritedMetadata,omitempty"`

	// PodsInheritMetadata adds the inherited metadata to the pods too. Editing that metadata
	// then restarts the pods.
	PodsInheritMetadata bool `json:"podsInheritMetadata,omitempty"`
}

// Flags are the settings that need a migration when they change.
type Flags struct {
	// RedirectToObjectStorage sends downloads straight to the object store.
	RedirectToObjectStorage bool `json:"redirectToObjectStorage,omitempty"`
	// HideGuardedDistributions leaves protected content out of listings.
	HideGuardedDistributions bool `json:"hideGuardedDistributions,omitempty"`
}

// AppStatus is the observed state of an App.
type AppStatus struct {
	// Migration is absent until the settings have been written once.
	Migration *Migration `json:"migration,omitempty"`

	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Migration records the flags that were last applied, and the Job for them.
type Migration struct {
	Applied Flags `json:"applied"`
	// Job names the latest Job. It is empty until a flag changes.
	Job string `json:"job,omitempty"`
	// Pending lists the changed settings. It is cleared once the Job is known to exist.
	Pending []string `json:"pending,omitempty"`
}

// AppList is a list of Apps.
//
// +kubebuilder:object:root=true
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []App `json:"items"`
}
