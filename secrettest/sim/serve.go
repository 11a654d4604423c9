package sim

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/harness/loopback"
)

// Serve lets other programs use the cluster until ctx ends, and returns at once
// with the content of a kubeconfig file for them. It serves what Config does, over
// TLS on a free port of 127.0.0.1. Each call makes a new token, which only that
// kubeconfig has and which allows everything. Its namespace is "default".
//
// Nothing runs in the cluster by itself: call CollectGarbage when it is wanted.
func (c *Cluster) Serve(ctx context.Context) (kubeconfig []byte, err error) {
	if kubeconfig, err = loopback.Serve(ctx, transport{c}, metav1.NamespaceDefault); err != nil {
		return nil, fmt.Errorf("sim: serving on loopback: %w", err)
	}
	return kubeconfig, nil
}
