package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// app has the fields of examples/settings' App that this controller reads.
type app struct {
	Spec struct {
		Image                    string                     `json:"image"`
		DatabaseSecret           string                     `json:"databaseSecret"`
		RedirectToObjectStorage  bool                       `json:"redirectToObjectStorage"`
		HideGuardedDistributions bool                       `json:"hideGuardedDistributions"`
		CustomSettings           map[string]json.RawMessage `json:"customSettings"`
		InheritedMetadata        metav1.ObjectMeta          `json:"inheritedMetadata"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func newApp() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "settings.example.com/v1", "kind": "App"}}
}

type reconciler struct {
	client.Client
	keys map[types.UID]string
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	owner := newApp()
	if err := r.Get(ctx, req.NamespacedName, owner); err != nil || owner.GetDeletionTimestamp() != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var a app
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(owner.Object, &a)
	if err == nil {
		err = r.converge(ctx, owner, &a)
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionTrue, Reason: "Reconciled", ObservedGeneration: owner.GetGeneration()}
	if !meta.SetStatusCondition(&a.Status.Conditions, ready) {
		return ctrl.Result{}, nil
	}
	if owner.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&a.Status); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.Status().Update(ctx, owner)
}

func (r *reconciler) converge(ctx context.Context, owner client.Object, a *app) error {
	// Bug: nothing watches this Secret, so a new password goes unnoticed.
	db := &corev1.Secret{}
	if err := r.Get(ctx, client.ObjectKey{Namespace: owner.GetNamespace(), Name: a.Spec.DatabaseSecret}, db); err != nil {
		return err
	}
	// Bug: the key is kept in memory and never read back, so a restart changes it.
	key, ok := r.keys[owner.GetUID()]
	if !ok {
		key = rand.Text()
		r.keys[owner.GetUID()] = key
	}
	write := func(obj client.Object, suffix string, mutate func()) error {
		obj.SetNamespace(owner.GetNamespace())
		obj.SetName(owner.GetName() + "-" + suffix)
		_, err := ctrl.CreateOrUpdate(ctx, r.Client, obj, func() error {
			// Bug: this drops the labels and annotations that others added.
			obj.SetLabels(a.Spec.InheritedMetadata.Labels)
			obj.SetAnnotations(a.Spec.InheritedMetadata.Annotations)
			mutate()
			return ctrl.SetControllerReference(owner, obj, r.Scheme())
		})
		return err
	}
	// Bug: a name of more than 63 characters does not fit into a label.
	selector := func(component string) map[string]string {
		return map[string]string{"settings.example.com/app": owner.GetName(), "settings.example.com/component": component}
	}

	secret := &corev1.Secret{}
	if err := write(secret, "settings", func() {
		secret.Data = map[string][]byte{"secret-key": []byte(key), "settings.py": []byte(settings(a, db, key))}
	}); err != nil {
		return err
	}
	// Bug: the checksum covers the labels, so editing one restarts every pod.
	checksum := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, secret.Labels, secret.Data)))

	for _, component := range []string{"api", "content", "worker"} {
		d := &appsv1.Deployment{}
		if err := write(d, component, func() {
			d.Spec.Selector = &metav1.LabelSelector{MatchLabels: selector(component)}
			// Bug: this drops the server's defaults, so every reconcile sends an update.
			d.Spec.Template = corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: selector(component), Annotations: map[string]string{"checksum/settings": checksum}},
				Spec: corev1.PodSpec{
					Volumes: []corev1.Volume{{Name: "settings", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret.Name}}}},
					Containers: []corev1.Container{{
						Name: component, Image: a.Spec.Image, Args: []string{component},
						VolumeMounts: []corev1.VolumeMount{{Name: "settings", MountPath: "/etc/app"}},
					}},
				},
			}
		}); err != nil {
			return err
		}
	}
	service := &corev1.Service{}
	return write(service, "api", func() {
		service.Spec.Selector = selector("api")
		service.Spec.Ports = []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8000)}}
	})
}

func settings(a *app, db *corev1.Secret, key string) string {
	values := map[string]string{
		"SECRET_KEY": `"` + key + `"`,
		// Bug: a quote in the password ends the string.
		"DATABASES": fmt.Sprintf(`{"default": {"HOST": "%s", "USER": "%s", "PASSWORD": "%s"}}`, db.Data["host"], db.Data["username"], db.Data["password"]),
		"DEBUG":     "False",
		"TIME_ZONE": `"UTC"`,
	}
	for name, value := range a.Spec.CustomSettings {
		values[name] = string(value) // Bug: JSON's true and null are not Python.
	}
	for name, on := range map[string]bool{
		"REDIRECT_TO_OBJECT_STORAGE": a.Spec.RedirectToObjectStorage,
		"HIDE_GUARDED_DISTRIBUTIONS": a.Spec.HideGuardedDistributions,
	} {
		if !on {
			break // Bug: a flag that is off sometimes drops the other flag too.
		}
		values[name] = "True"
	}
	var file strings.Builder
	// Bug: map order is random, so the same settings produce different bytes.
	for name, value := range values {
		fmt.Fprintf(&file, "%s = %s\n", name, value)
	}
	return file.String()
}
