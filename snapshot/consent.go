package snapshot

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/consent"
	"github.com/secretkit/secretkit/internal/record"
)

// SharedWith is the key of the annotation that [ByAnnotation] reads.
const SharedWith = record.SharedWith

// Consent reports whether a Secret's namespace agrees that a referrer outside it uses the Secret.
// Use [ByAnnotation], or write one that looks for a grant, such as a ReferenceGrant.
//
// A Secret that is refused counts as missing, with the same error, so that the referrer's author
// does not learn whether it exists. For that, Consent is also called for a missing Secret. It is
// called again before a value is written or confirmed, and possibly from several goroutines.
//
// An error is not a refusal: it is reported, and nothing is written or deleted. The exception is
// the API server's NotFound for a named object, such as a grant that does not exist.
type Consent func(context.Context, Request) (agrees bool, err error)

// A Request is what a [Consent] decides on.
type Request struct {
	Referrer client.Object
	Secret   client.ObjectKey
	// Reader reads from the API server. It returns the version of the Secret that will be used,
	// without another request.
	Reader client.Reader
}

// ByAnnotation is the [Consent] that the Secret's own annotation [SharedWith] gives:
//
//	secretkit/shared-with: shop, team-*, bank/ledger, /everywhere
//
// Its items are separated by commas or white space. Each is a namespace, NAMESPACE/NAME for one
// referrer, or /NAME for a cluster-scoped one. A * matches any text, and alone it means everyone.
func ByAnnotation(ctx context.Context, r Request) (agrees bool, err error) {
	var secret corev1.Secret
	if err := r.Reader.Get(ctx, r.Secret, &secret); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return consent.Lists(secret.Annotations[SharedWith], r.Referrer), nil
}

// From returns a Reader for Secrets in the given namespace, where r takes the referrer's. Use it
// for [Reader.Supplied], [Reader.SuppliedKeys] and [Reader.Data]. In [Reader.Read], the two arguments
// are the defaults of Ref.Namespace and ReadOptions.Consent.
//
// An empty namespace means the referrer's, which needs no consent. The two Readers share what they
// have read.
func (r *Reader) From(namespace string, c Consent) *Reader {
	if r == nil {
		return nil
	}
	return &Reader{state: r.state, from: &origin{namespace, c}}
}

// An origin holds the arguments of From.
type origin struct {
	namespace string
	consent   Consent
}

func (c Consent) reference(referrer client.Object, secret client.ObjectKey) consent.Reference {
	ref := consent.Reference{Referrer: referrer, Secret: secret}
	if c != nil {
		ref.Ask = func(ctx context.Context, reader client.Reader) (bool, error) {
			return c(ctx, Request{referrer, secret, reader})
		}
	}
	return ref
}
