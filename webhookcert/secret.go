package webhookcert

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// An authority is what the Secret holds. It is zero if that is unknown.
type authority struct {
	// signer has the certificate and the key of the current CA.
	signer            policy.Data
	current, proposed bundle
	// result is zero if Ensure has failed.
	result secretkit.Result
}

func newAuthority(data policy.Data, proposed []byte) authority {
	return authority{
		signer:  policy.Data{pki.CACert: data[pki.CACert], pki.CAKey: data[pki.CAKey]},
		current: parseBundle(data[pki.CACert]), proposed: parseBundle(proposed),
	}
}

func (o Options) secretKey() client.ObjectKey {
	return client.ObjectKey{Namespace: o.Namespace, Name: o.Secret}
}

// oneSecret hides every Secret but one, which is all that the role may read. Ensure also looks for
// the copy that Recreate leaves behind, and this Secret never has one.
type oneSecret struct {
	client.Client
	name string
}

func (c oneSecret) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if _, secret := obj.(*corev1.Secret); secret && key.Name != c.name {
		return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
	}
	return c.Client.Get(ctx, key, obj, opts...)
}

// readSecret returns an empty Secret if there is none.
func readSecret(ctx context.Context, c client.Reader, o Options) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	// Unlike the client, a snapshot.Reader keeps the Secret out of verbose logs.
	if err := snapshot.New(c).Get(ctx, o.secretKey(), secret); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading secret %s: %w", o.secretKey(), err)
	}
	return secret, nil
}

// ensureAuthority creates the CA, or proposes a new one, if that is due. If it cannot write, it
// returns the stored CA with the error, so that certificates are still renewed.
func ensureAuthority(ctx context.Context, w *secretkit.Writer, o Options) (authority, error) {
	stored, err := readSecret(ctx, w.Live, o)
	if err != nil {
		return authority{}, err
	}
	if stored.Type != "" && stored.Type != corev1.SecretTypeOpaque {
		return authority{}, fmt.Errorf("secret %s has the type %s, so it is not for this CA; delete it, or set the option Secret to another name", o.secretKey(), stored.Type)
	}
	res, err := ensureSecret(ctx, w, o)
	if res.Data != nil {
		ca := newAuthority(res.Data, res.Rotation(pki.CACert).Next[pki.CACert])
		ca.result = res
		return ca, err
	}
	if errors.Is(err, ownership.ErrOwnedByOther) || len(stored.Data) == 0 {
		return authority{}, err
	}
	ca := newAuthority(stored.Data, stored.Data[pki.CACert+".next"])
	if _, unusable := pki.Fixed(ca.signer, time.Now()); unusable != nil {
		return authority{}, fmt.Errorf("%w; to get a new CA, delete the Secret", err)
	}
	return ca, err
}

// ensureSecret gives the Secret to its namespace, which exists before the Secret and for as long.
// Retain leaves out the owner reference, and so keeps the Secret from every kind of cleanup.
func ensureSecret(ctx context.Context, w *secretkit.Writer, o Options) (secretkit.Result, error) {
	owner := &corev1.Namespace{}
	if err := w.Live.Get(ctx, client.ObjectKey{Name: o.Namespace}, owner); err != nil {
		return secretkit.Result{}, fmt.Errorf("reading namespace %s: %w", o.Namespace, err)
	}
	// The token is read after Ensure has read the Secret. An older one would count as a new request.
	token := func(ctx context.Context, _ policy.Data) ([]byte, error) {
		secret, err := readSecret(ctx, w.Live, o)
		if err != nil {
			return nil, err
		}
		return []byte(secret.Annotations[RotateAnnotation]), nil
	}
	return w.Ensure(ctx, owner, secretkit.Secret{
		Name: o.Secret, Namespace: o.Namespace, Regenerate: true,
		Ownership: ownership.Options{Adopt: true, Retain: true, Family: "webhookcert"},
		Data:      []policy.Entry{pki.CA{CommonName: o.Service, Token: token, MaxAge: o.CAMaxAge}.Entry()},
	})
}
