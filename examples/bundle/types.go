// +kubebuilder:object:generate=true
// +groupName=bundle.example.com
// +versionName=v1

package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/secretkit/secretkit/digest"
)

var groupVersion = schema.GroupVersion{Group: "bundle.example.com", Version: "v1"}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypes(groupVersion, &Revision{}, &RevisionList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	return scheme
}

// Revision is one fixed set of manifests, applied to its own namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Revision struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   RevisionSpec   `json:"spec"`
	Status RevisionStatus `json:"status,omitempty"`
}

// RevisionSpec says where the manifests are.
type RevisionSpec struct {
	// Phases are applied in order. Once their digests are recorded, the same content may move
	// to another Secret or key, but different content needs a new Revision.
	//
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=20
	Phases []Phase `json:"phases"`
}

// Phase is a named group of manifests.
type Phase struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=50
	Sources []Source `json:"sources"`
}

// Source is a key of an immutable Secret that holds YAML or JSON, gzipped or not.
type Source struct {
	// Namespace defaults to the Revision's. Any other namespace must be listed in the
	// operator's --shared-namespaces flag.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Key       string `json:"key"`
}

// RevisionStatus is the observed state of a Revision.
type RevisionStatus struct {
	// Baselines hold each phase's digest, recorded before anything is applied.
	Baselines digest.Baselines `json:"baselines,omitempty"`

	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RevisionList is a list of Revisions.
//
// +kubebuilder:object:root=true
type RevisionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Revision `json:"items"`
}
