// +groupName=pki.example.com
// +versionName=v1

package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/rotation"
)

const (
	// Each new value of rotateAnnotation on a Cluster rotates its app password.
	rotateAnnotation = "pki.example.com/rotate-app-password"
	// A Secret whose publishLabel is "true" gets a copy without its private key.
	publishLabel = "pki.example.com/publish"
	// The certificates' Secrets carry clusterLabel and roleLabel.
	clusterLabel = "pki.example.com/cluster"
	roleLabel    = "pki.example.com/role"
)

var groupVersion = schema.GroupVersion{Group: "pki.example.com", Version: "v1"}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypes(groupVersion, &Cluster{}, &ClusterList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	return scheme
}

// Cluster is a database cluster's certificates and passwords.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ClusterSpec   `json:"spec,omitempty"`
	Status ClusterStatus `json:"status,omitempty"`
}

// InheritedMetadata implements ownership.Inheritor, so every Secret of the Cluster gets this
// metadata.
func (c *Cluster) InheritedMetadata() metadata.Set { return c.Spec.InheritedMetadata }

func (c *Cluster) secretName(role string) string { return metadata.Name(c.Name + "-" + role) }

// ClusterSpec is the desired state of a Cluster.
//
// +kubebuilder:object:generate=true
type ClusterSpec struct {
	// InheritedMetadata is added to every Secret of the cluster.
	InheritedMetadata metadata.Set `json:"inheritedMetadata,omitempty"`

	Certificates Certificates `json:"certificates,omitempty"`
}

// Certificates configures the -ca, -server and -replication Secrets.
//
// +kubebuilder:object:generate=true
type Certificates struct {
	// CASecretName names a Secret in this namespace that holds the CA to sign with, in ca.crt
	// and ca.key or in tls.crt and tls.key. The operator never writes to it. If the name is
	// empty, the operator generates and renews a CA.
	//
	// +kubebuilder:validation:MaxLength=253
	CASecretName string `json:"caSecretName,omitempty"`

	// DNSNames are added to the server's certificate, in addition to the names of its Service.
	//
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=260
	DNSNames []string `json:"dnsNames,omitempty"`

	// SecretTemplate is added to the certificates' Secrets. It overrides inheritedMetadata,
	// and the operator's own labels override both.
	SecretTemplate metadata.Set `json:"secretTemplate,omitempty"`
}

// ClusterStatus is the observed state of a Cluster.
//
// +kubebuilder:object:generate=true
type ClusterStatus struct {
	// Clashes lists the labels and annotations that are overridden.
	Clashes []string `json:"clashes,omitempty"`

	// AppPassword says how far a rotation of the app password has come.
	AppPassword rotation.Status `json:"appPassword,omitempty"`

	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ClusterList is a list of Clusters.
//
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Cluster `json:"items"`
}
