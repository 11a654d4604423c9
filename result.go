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

// Result describes a version of a Secret that was stored, and never a candidate
// that lost a race. It may come from the cache, and so be old: call Confirm
// before you pass a value on. It prints key names, and no value.
type Result struct {
	// Name is the Secret's name: for EnsureVersioned, the current version's.
	Name string
	// Operation is Created, Updated or None.
	Operation controllerutil.OperationResult
	// Data is the caller's own copy of the declared keys, as stored. For stage keys,
	// see Rotation and Values.
	Data policy.Data
	// Change says why the Secret was written, and has a verdict for each key.
	Change Change
	// Clashes has the metadata keys on which a higher layer overrode a lower one.
	// Every call reports them: to warn only once, note them in the owner's status.
	Clashes []metadata.Clash
	// RecheckAt is when the next value comes due, or zero. Requeue by then. During
	// a rotation and at its end, it is a few seconds away.
	RecheckAt time.Time

	// Values are two pointers away, where no printer follows.
	stored  *storedSecret
	version *storedSecret // only from EnsureVersioned
	extras  *extras
}

// Format prints the name, the change and the key names, whatever the verb.
// Without it, a verb that fmt rejects would print Data past its methods.
func (r Result) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{%s %v %v}", r.Name, r.Change, r.Data)
}

// A storedSecret is a Secret as the server returned it. Nothing changes it.
type storedSecret struct {
	writer *Writer
	owner  client.Object
	secret *corev1.Secret
	salt   []byte
	keys   []string // those that are declared
	staged stagedKeys
	live   bool // it is not from the cache
	// repeat makes the call again, to end a stage. It is nil unless a rotation is under way.
	repeat func(context.Context, *move) (Result, error)
}

var errEmptyResult = fault.Invalid.Errorf("the Result is empty; check the error that came with it")

func newResult(writer *Writer, keys []string, staged stagedKeys, d *draft, change Change, stored *corev1.Secret) (_ Result, err error) {
	rec := d.before
	if d.writes { // Admission can change what is stored.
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
	for _, k := range staged.plus(nil) {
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
	rec, _ := record.Read(s.secret) // newResult has read it
	return rec
}

// pick returns those of the keys that data has.
func pick[V string | []byte](data map[string]V, keys []string) map[string]V {
	picked := make(map[string]V, len(keys))
	for _, k := range keys {
		if value, ok := data[k]; ok {
			picked[k] = value
		}
	}
	return picked
}

// Digest returns the digest of the declared keys, keyed with the Secret's salt,
// so it is safe to publish. It is zero for an empty Result.
func (r Result) Digest() digest.Digest {
	if r.stored == nil || r.lacksSalt() {
		return digest.Digest{}
	}
	return r.digest(r.stored.keys)
}

// Confirm reads the Secret live, and returns ErrStale if it is gone, has been
// replaced, or no longer holds these values, stage keys included. Other changes do not count.
// After EnsureVersioned it also reads the version, which has to be there to stay.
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
		return stale(r.version.key())
	}
	return err
}

// confirm returns the live record.
func (s *storedSecret) confirm(ctx context.Context) (record.Record, error) {
	now, err := live.Secrets{Live: s.writer.Live}.Get(ctx, s.key())
	if apierrors.IsNotFound(err) {
		return record.Record{}, stale(s.key())
	} else if err != nil {
		return record.Record{}, about(s.key(), err)
	}
	rec, err := record.Read(now)
	if err != nil || !s.isStill(now, rec) {
		return record.Record{}, stale(s.key())
	}
	return rec, nil
}

// isStill reports whether now, whose record is rec, is the same Secret with the same values.
func (s *storedSecret) isStill(now *corev1.Secret, rec record.Record) bool {
	differs := func(k string) bool {
		a, had := s.secret.Data[k]
		b, has := now.Data[k]
		return had != has || !bytes.Equal(a, b)
	}
	return now.UID == s.secret.UID && bytes.Equal(rec.Salt, s.salt) && !slices.ContainsFunc(s.staged.plus(s.keys), differs)
}
