// +kubebuilder:object:generate=true
// +groupName=push.example.com
// +versionName=v1

package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/secretkit/secretkit/policy"
)

// rotateAnnotation holds the rotation token. Under Replace, each new value of it
// replaces a generated password once.
const rotateAnnotation = "push.example.com/rotate"

// Push puts a generated password, or the keys of a Secret, into a store.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Path,type=string,JSONPath=`.spec.path`
// +kubebuilder:printcolumn:name=Policy,type=string,JSONPath=`.spec.updatePolicy`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
type Push struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   PushSpec   `json:"spec"`
	Status PushStatus `json:"status,omitempty"`
}

// PushSpec says what to push, and where.
//
// +kubebuilder:validation:XValidation:rule="has(self.generate) != has(self.secret)",message="set exactly one of generate and secret"
type PushSpec struct {
	// Path is relative to the namespace's folder in the store, such as "db/app". It is
	// immutable, because the operator would lose track of the values at the old path.
	//
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^\w[\w.-]*(/\w[\w.-]*)*$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change; create another Push"
	Path string `json:"path"`

	// Generate pushes a random password.
	Generate *Password `json:"generate,omitempty"`
	// Secret pushes the keys of a Secret in the same namespace.
	Secret *SecretSource `json:"secret,omitempty"`

	// UpdatePolicy is None or Replace, in any letter case. None writes only keys that are
	// absent. Replace keeps the values in sync with the Secret and allows rotation.
	//
	// +kubebuilder:default=None
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`(?i)^\s*(None|Replace)?\s*$`
	UpdatePolicy policy.Update `json:"updatePolicy,omitempty"`

	// DeletionPolicy is Retain or Delete, in any letter case. With Delete, deleting the Push
	// removes the values that it wrote.
	//
	// +kubebuilder:default=Retain
	// +kubebuilder:validation:Pattern=`(?i)^\s*(Retain|Delete)?\s*$`
	DeletionPolicy string `json:"deletionPolicy,omitempty"`
}

// Password describes a password of letters and digits.
type Password struct {
	// Key defaults to "password".
	//
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[\w.-]*$`
	Key string `json:"key,omitempty"`
	// Length defaults to 32. A change applies from the next rotation.
	//
	// +kubebuilder:validation:Minimum=8
	// +kubebuilder:validation:Maximum=1024
	Length int `json:"length,omitempty"`
}

// SecretSource names keys of a Secret.
type SecretSource struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`
	Name string `json:"name"`
	// Keys lists the keys to push. It defaults to all of the Secret's keys.
	//
	// +listType=set
	Keys []string `json:"keys,omitempty"`
}

// PushStatus reports the result of the last reconcile. The operator bases no decision on it.
type PushStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// PushList is a list of Pushes.
//
// +kubebuilder:object:root=true
type PushList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Push `json:"items"`
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	version := schema.GroupVersion{Group: "push.example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &Push{}, &PushList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}
