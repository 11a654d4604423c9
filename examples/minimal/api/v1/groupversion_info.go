// Package v1 defines the App resource.
//
// +kubebuilder:object:generate=true
// +groupName=demo.example.com
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of App.
var GroupVersion = schema.GroupVersion{Group: "demo.example.com", Version: "v1"}

// SchemeBuilder collects the functions that register this package's kinds.
var SchemeBuilder runtime.SchemeBuilder

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return SchemeBuilder.AddToScheme(scheme)
}
