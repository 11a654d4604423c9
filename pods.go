package secretkit

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
)

// UsedByPods returns a function for [Secret.InUse]. The function lists the pods in the
// namespace from the API server. It reports whether an unfinished pod refers to the Secret
// in a volume, in its environment or as an image pull Secret. It does not look at the
// credentials of legacy in-tree storage drivers.
//
// Use opts, such as [client.MatchingLabels], to narrow the list.
func (w *Writer) UsedByPods(namespace string, opts ...client.ListOption) func(ctx context.Context, name string) (bool, error) {
	opts = append(slices.Clone(opts), client.InNamespace(namespace))
	return func(ctx context.Context, name string) (bool, error) {
		if w.Live == nil || namespace == "" {
			return false, fault.Invalid.Errorf("UsedByPods needs a namespace, and the Writer's field Live")
		}
		return anyUnfinishedPod(ctx, w.Live, func(pod *corev1.Pod) bool { return slices.Contains(secretsOf(&pod.Spec), name) }, opts...)
	}
}

func anyUnfinishedPod(ctx context.Context, reader client.Reader, matches func(*corev1.Pod) bool, opts ...client.ListOption) (bool, error) {
	var pods corev1.PodList
	if err := reader.List(ctx, &pods, opts...); err != nil {
		return false, fmt.Errorf("listing pods: %w", err)
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed && matches(pod) {
			return true, nil
		}
	}
	return false, nil
}

// secretsOf returns the names of the Secrets that a pod refers to, except for the
// credentials of in-tree storage drivers.
func secretsOf(pod *corev1.PodSpec) (names []string) {
	for _, ref := range pod.ImagePullSecrets {
		names = append(names, ref.Name)
	}
	for _, v := range pod.Volumes {
		switch {
		case v.Secret != nil:
			names = append(names, v.Secret.SecretName)
		case v.CSI != nil && v.CSI.NodePublishSecretRef != nil:
			names = append(names, v.CSI.NodePublishSecretRef.Name)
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
