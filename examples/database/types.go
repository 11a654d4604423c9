// +groupName=database.example.com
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
	// Each new value of one of these annotations on a Database requests one rotation.
	rotatePassword = "database.example.com/rotate-password"
	rotateCA       = "database.example.com/rotate-ca"
	// clientLabel, on a Deployment, names the Database in its namespace that its pods log in to.
	clientLabel = "database.example.com/client-of"
	serverLabel = "database.example.com/server-of"
)

var groupVersion = schema.GroupVersion{Group: "database.example.com", Version: "v1"}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypes(groupVersion, &Database{}, &DatabaseList{})
	metav1.AddToGroupVersion(scheme, groupVersion)
	return scheme
}

// Database is one Valkey server, with a login and mutual TLS. Its Service has the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')",message="the name must start with a letter, and have at most 52 letters, digits and dashes"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	Spec   DatabaseSpec   `json:"spec,omitempty"`
	Status DatabaseStatus `json:"status,omitempty"`
}

func (d *Database) secretName(role string) string { return metadata.Name(d.Name + "-" + role) }

// hosts returns the DNS names of the Service. The last name resolves from any namespace.
func (d *Database) hosts() []string {
	return []string{d.Name, d.Name + "." + d.Namespace, d.Name + "." + d.Namespace + ".svc"}
}

// DatabaseSpec is the desired state of a Database.
//
// +kubebuilder:object:generate=true
type DatabaseSpec struct {
	// Image is a container image that provides valkey-server.
	//
	// +kubebuilder:default="valkey/valkey:9.1"
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image,omitempty"`

	// MaxPasswordAgeDays rotates a generated password when it is this old. Zero means never.
	//
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=36500
	MaxPasswordAgeDays int32 `json:"maxPasswordAgeDays,omitempty"`

	// PasswordSecretName names a Secret in this namespace whose key "password" is used instead
	// of a generated password. The operator never writes to it.
	//
	// +kubebuilder:validation:MaxLength=253
	PasswordSecretName string `json:"passwordSecretName,omitempty"`

	// CASecretName names a Secret in this namespace that holds a CA to use instead of a
	// generated CA, in ca.crt and ca.key or in tls.crt and tls.key. The operator never writes
	// to it.
	//
	// +kubebuilder:validation:MaxLength=253
	CASecretName string `json:"caSecretName,omitempty"`
}

// DatabaseStatus is the observed state of a Database.
//
// +kubebuilder:object:generate=true
type DatabaseStatus struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	Password   rotation.Status    `json:"password,omitempty"`
	CA         rotation.Status    `json:"ca,omitempty"`
}

// DatabaseList is a list of Databases.
//
// +kubebuilder:object:root=true
type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Database `json:"items"`
}
