package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
)

const pageSize = 500

// eachListed calls visit for each object of a kind, page by page. empty is a list of that
// kind, and is not modified.
func eachListed(ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, empty client.ObjectList, visit func(runtime.Object) error, opts ...client.ListOption) error {
	for token := ""; ; {
		page, _ := empty.DeepCopyObject().(client.ObjectList)
		opts := slices.Concat([]client.ListOption{client.Limit(pageSize)}, opts, []client.ListOption{client.Continue(token)})
		err := reader.List(ctx, page, opts...)
		if runtime.IsNotRegisteredError(err) { // An operator's scheme may have only the kinds that it writes.
			untyped := &unstructured.UnstructuredList{}
			untyped.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			if err = reader.List(ctx, untyped, opts...); err == nil {
				err = runtime.DefaultUnstructuredConverter.FromUnstructured(untyped.UnstructuredContent(), page)
			}
		}
		if err != nil {
			return fmt.Errorf("listing %ss: %w", kind.Kind, live.About("list", err))
		}
		if err := meta.EachListItem(page, visit); err != nil {
			return err
		}
		if token = page.GetContinue(); token == "" {
			return nil
		}
	}
}

func eachUnfinishedPod(ctx context.Context, reader client.Reader, namespace string, visit func(*corev1.Pod), opts ...client.ListOption) error {
	return eachListed(ctx, reader, corev1.SchemeGroupVersion.WithKind("Pod"), &corev1.PodList{}, func(obj runtime.Object) error {
		if pod, ok := obj.(*corev1.Pod); ok && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			visit(pod)
		}
		return nil
	}, append(slices.Clone(opts), client.InNamespace(namespace))...)
}

// OlderPod returns the name of an unfinished pod that refers to the Secret and was created by the
// given time, or "". It passes over pods whose annotations show that they have the current values.
func OlderPod(ctx context.Context, reader client.Reader, secret client.ObjectKey, by time.Time, isCurrent func(map[string]string) bool, opts ...client.ListOption) (name string, err error) {
	err = eachUnfinishedPod(ctx, reader, secret.Namespace, func(pod *corev1.Pod) {
		if pod.CreationTimestamp.After(by) || !slices.Contains(secretsOf(&pod.Spec), secret.Name) || isCurrent(pod.Annotations) {
			return
		}
		if name == "" || pod.Name < name {
			name = pod.Name
		}
	}, opts...)
	return name, err
}

// secretsOf returns the names of the Secrets that a pod refers to.
func secretsOf(pod *corev1.PodSpec) (names []string) {
	for _, ref := range pod.ImagePullSecrets {
		names = append(names, ref.Name)
	}
	for _, v := range pod.Volumes {
		if ref := driverSecretOf(&v.VolumeSource); ref != nil {
			names = append(names, ref.Name)
		}
		switch {
		case v.Secret != nil:
			names = append(names, v.Secret.SecretName)
		case v.AzureFile != nil:
			names = append(names, v.AzureFile.SecretName)
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				if source.Secret != nil {
					names = append(names, source.Secret.Name)
				}
			}
		}
	}
	containers := slices.Concat(pod.InitContainers, pod.Containers)
	for _, c := range pod.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	for _, c := range containers {
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
		for _, env := range c.Env {
			if env.ValueFrom != nil && env.ValueFrom.SecretKeyRef != nil {
				names = append(names, env.ValueFrom.SecretKeyRef.Name)
			}
		}
	}
	return names
}

// driverSecretOf returns the reference to a storage driver's credentials, or nil.
func driverSecretOf(v *corev1.VolumeSource) *corev1.LocalObjectReference {
	switch {
	case v.CSI != nil:
		return v.CSI.NodePublishSecretRef
	case v.ISCSI != nil:
		return v.ISCSI.SecretRef
	case v.FlexVolume != nil:
		return v.FlexVolume.SecretRef
	case v.CephFS != nil:
		return v.CephFS.SecretRef
	case v.RBD != nil:
		return v.RBD.SecretRef
	case v.Cinder != nil:
		return v.Cinder.SecretRef
	case v.ScaleIO != nil:
		return v.ScaleIO.SecretRef
	case v.StorageOS != nil:
		return v.StorageOS.SecretRef
	}
	return nil
}
