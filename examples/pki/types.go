// +groupName=pki.example.com
// +versionName=v1

package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/secretkit/secretkit/rotation"
)

const (
	// Each new value of one of these annotations on a Cluster asks for one rotation.
	rotateCA         = "pki.example.com/rotate-ca"
	rotateSigningKey = "pki.example.com/rotate-signing-key"

	maxReplicas = 50 // the Maximum of spec.replicas
)

func newScheme() *runtime.Scheme {
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "pki.example.com", Version: "v1"}
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypes(version, &Cluster{}, &ClusterList{})
	metav1.AddToGroupVersion(scheme, version)
	return scheme
}

// Cluster is a group of database servers. Its Service and its StatefulSet have the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')",message="the name must start with a letter, and have at most 52 letters, digits and dashes"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ClusterSpec   `json:"spec"`
	Status ClusterStatus `json:"status,omitempty"`
}

func (c *Cluster) host() string { return c.Name + "." + c.Namespace + ".svc" }

func (c *Cluster) podLabels() map[string]string {
	return map[string]string{"pki.example.com/cluster": c.Name}
}

// ClusterSpec is the desired state of a Cluster.
//
// +kubebuilder:object:generate=true
type ClusterSpec struct {
	// Image is the servers' container image.
	//
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image"`

	// Replicas is the number of servers.
	//
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=50
	Replicas int32 `json:"replicas,omitempty"`

	// TrustedCAs holds the PEM certificates of further CAs that the servers trust, such as that of
	// a cluster that replicates from this one.
	//
	// +kubebuilder:validation:MaxLength=65536
	TrustedCAs string `json:"trustedCAs,omitempty"`

	// ClientTemplates adds keys to the Secret NAME-client. Each value is a template, such as
	// "PGPASSWORD={{ .password | shellquote }}", that can name the Secret's built-in keys.
	ClientTemplates map[string]string `json:"clientTemplates,omitempty"`
}

// ClusterStatus is the observed state of a Cluster.
//
// +kubebuilder:object:generate=true
type ClusterStatus struct {
	// CA says how far the replacement of the CA has come.
	CA rotation.Status `json:"ca,omitempty"`
	// SigningKey says how far the replacement of the signing key has come.
	SigningKey rotation.Status `json:"signingKey,omitempty"`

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
