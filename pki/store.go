package pki

import (
	"bytes"
	"context"
	"time"

	"github.com/secretkit/secretkit/policy"
)

// Store provides a stored CA. The secretkit.Result for the CA's Secret implements it.
type Store interface {
	// Values returns the current value of key, followed by the next or previous value
	// during a rotation. It returns no values for a missing key. For ca.crt.next and
	// ca.key.next, it returns those of a proposed CA.
	Values(key string) [][]byte
	// Confirm returns an error if the stored values have changed.
	Confirm(context.Context) error
}

// Fixed returns a Store for a CA that someone else manages. Pass data that you have just
// read. Fixed accepts the same forms as [CA.Supplied], and also an intermediate CA without
// its root. It returns an error unless the CA can sign the leaves at the time now, where
// zero means the current time.
//
// WARNING: a change of this CA is not staged, so connections fail until every peer has
// reloaded. Use CA.Supplied to avoid that.
func Fixed(data policy.Data, now time.Time, leaves ...Leaf) (Store, error) {
	now = orCurrent(now)
	ca, copied, err := keysOfCA("").copyAuthority(now, data)
	if err == nil {
		question := ask("admit").numbers(int64(len(leaves)))
		for _, leaf := range leaves {
			question = question.leaf(leaf)
		}
		_, err = remembered(now, question, [][]byte{copied[CACert], copied[CAKey]}, func() (verdict, error) {
			return verdict{at: ca.expiry()}, ca.admit(now, leaves)
		})
	}
	if err != nil {
		return nil, err
	}
	return fixed(func() policy.Data { return copied }), nil
}

// fixed is a func so that printers that use reflection cannot reach the private key.
type fixed func() policy.Data

func (f fixed) Values(key string) [][]byte {
	if value, ok := f()[key]; ok {
		return [][]byte{bytes.Clone(value)}
	}
	return nil
}

func (fixed) Confirm(context.Context) error { return nil }
