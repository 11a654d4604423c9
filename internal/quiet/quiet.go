// Package quiet keeps client-go from logging Secrets.
package quiet

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

// bodyLevel is the log level at which client-go starts to log request and response bodies.
const bodyLevel = 8

// Context returns the context to use for a request that carries a Secret or its
// annotations. If ctx's logger is verbose enough to log bodies, the returned context
// discards all logs.
func Context(ctx context.Context) context.Context {
	if !klog.FromContext(ctx).V(bodyLevel).Enabled() {
		return ctx
	}
	return logr.NewContext(ctx, logr.Discard())
}
