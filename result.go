package secretkit

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
)

// Result describes a Secret as it was stored. It never contains values from a write that
// lost a race. Printing a Result shows key names and no values.
//
// A Result may come from the cache and be out of date. Call [Result.Confirm] before you
// pass one of its values to another system.
type Result struct {
	// Name is the name of the Secret. After [Writer.EnsureVersioned], it is the name of the
	// current version.
	Name string
	// Operation is Created, Updated or None.
	Operation controllerutil.OperationResult
	// Data is a copy of the stored values of the declared keys. For the next and previous
	// values of a rotation, see [Result.Rotation] and [Result.Values].
	Data policy.Data
	// Change reports why the Secret was written, and what happened to each key.
	Change Change
	// Clashes lists the label and annotation keys for which one metadata layer overrode a
	// lower one. Every call reports them. To warn only once, keep track of them in the
	// owner's status.
	Clashes []metadata.Clash
	// RecheckAt is when the next value is due for replacement, or zero if none will be.
	// Requeue by that time. During a rotation and at its end, it is a few seconds away.
	RecheckAt time.Time

	// These fields keep the values behind two pointers, which printers do not follow.
	stored  *storedSecret
	version *storedSecret // set only by EnsureVersioned
	extras  *stampExtras
}

// Format implements [fmt.Formatter]. For every verb it prints the name, the change and the
// key names. Without it, an invalid verb would make fmt print the values in Data.
func (r Result) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{%s %v %v}", r.Name, r.Change, r.Data)
}

// A storedSecret is a Secret as the API server returned it. It must not be modified.
type storedSecret struct {
	writer *Writer
	owner  client.Object
	secret *corev1.Secret
	salt   []byte
	keys   []string // the declared keys
	staged stagedKeys
	live   bool // it was not read from the cache
	// rerun repeats the original call in order to end a stage. It is nil unless a rotation
	// is in progress.
	rerun func(context.Context, *stageEnd) (Result, error)
}

var errEmptyResult = fault.Invalid.Errorf("the Result is empty; check the error that came with it")

func newResult(writer *Writer, keys []string, staged stagedKeys, d *draft, change Change, stored *corev1.Secret) (_ Result, err error) {
	rec := d.storedRec
	if d.needsWrite { // Admission can change what is stored.
		if rec, err = record.Read(stored); err != nil {
			return Result{}, err
		}
	}
	if len(keys) > 0 && len(rec.Salt) == 0 {
		return Result{}, fault.Preconditions.Errorf("it was stored without the annotation %s; check the cluster's mutating webhooks", record.Annotation)
	}
	data := make(policy.Data, len(keys))
	for _, k := range keys {
		if v, ok := stored.Data[k]; ok {
			data[k] = append([]byte{}, v...) // unlike make, it does not clear the bytes first
		} else if _, sent := d.next.Data[k]; sent {
			return Result{}, droppedKey(k)
		}
	}
	for _, k := range staged.appendStageKeys(nil) {
		_, sent := d.next.Data[k]
		if _, ok := stored.Data[k]; sent && !ok {
			return Result{}, droppedKey(k)
		}
	}
	return Result{
		Name: stored.Name, Operation: change.Operation, Data: data, Change: change,
		Clashes: d.clashes, RecheckAt: d.decision.RecheckAt,
		stored: &storedSecret{writer: writer, owner: d.owner.Object, secret: stored, salt: rec.Salt, keys: keys, staged: staged, live: d.owner.reader != nil},
	}, nil
}

func droppedKey(key string) error {
	return fault.Preconditions.Errorf("it was stored without the key %q; check the cluster's mutating webhooks", key)
}

func (s *storedSecret) key() client.ObjectKey { return client.ObjectKeyFromObject(s.secret) }

func (s *storedSecret) record() record.Record {
	rec, _ := record.Read(s.secret) // newResult has already parsed it.
	return rec
}

// pick returns the part of data that has the given keys.
func pick[V string | []byte](data map[string]V, keys []string) map[string]V {
	picked := make(map[string]V, len(keys))
	for _, k := range keys {
		if value, ok := data[k]; ok {
			picked[k] = value
		}
	}
	return picked
}

// Digest returns a digest of the declared keys and their values. It is keyed with the
// Secret's salt, so it is safe to publish. It is zero for an empty Result.
func (r Result) Digest() digest.Digest {
	if r.stored == nil || r.lacksSalt() {
		return digest.Digest{}
	}
	return r.digest(r.stored.keys)
}

// Confirm reads the Secret from the API server and checks that r is still accurate. It
// returns [ErrStale] if the Secret has been deleted or replaced, or if a declared key or a
// stage key (see [Rotation]) has a different value. It ignores other changes.
//
// After [Writer.EnsureVersioned], Confirm also checks that the current version exists and
// is not about to be deleted.
func (r Result) Confirm(ctx context.Context) error {
	if r.stored == nil {
		return errEmptyResult
	}
	for _, value := range r.extras.get().values {
		if err := value.Confirm(ctx); err != nil {
			return err
		}
	}
	if _, err := r.stored.confirm(ctx); err != nil || r.version == nil {
		return err
	}
	rec, err := r.version.confirm(ctx)
	if err == nil && len(rec.Managers) == 0 {
		return staleError(r.version.key())
	}
	return err
}

// confirm checks s against a live read, and returns the live record.
func (s *storedSecret) confirm(ctx context.Context) (record.Record, error) {
	now, err := live.Secrets{Live: s.writer.Live}.Get(ctx, s.key())
	if apierrors.IsNotFound(err) {
		return record.Record{}, staleError(s.key())
	} else if err != nil {
		return record.Record{}, wrapSecretError(s.key(), err)
	}
	rec, err := record.Read(now)
	if err != nil || !s.matches(now, rec) {
		return record.Record{}, staleError(s.key())
	}
	return rec, nil
}

// matches reports whether now, whose record is rec, is the same Secret with the same
// values.
func (s *storedSecret) matches(now *corev1.Secret, rec record.Record) bool {
	differs := func(k string) bool {
		a, had := s.secret.Data[k]
		b, has := now.Data[k]
		return had != has || !bytes.Equal(a, b)
	}
	return now.UID == s.secret.UID && bytes.Equal(rec.Salt, s.salt) && !slices.ContainsFunc(s.staged.appendStageKeys(s.keys), differs)
}
