package pki

import (
	"crypto/sha256"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/secretkit/secretkit/internal/memo"
	"github.com/secretkit/secretkit/pki/internal/pemtext"
	"github.com/secretkit/secretkit/policy"
)

// Parsing keys and checking signatures costs far more than the rest of an idle reconcile. A
// process therefore does it once for the same bytes, and again when one of their dates passes.
// No behaviour depends on what it remembers, and it keeps no key.

// A verdict says when stored values are due, and why. If at and after are zero, that is now.
type verdict struct {
	at     time.Time
	after  time.Duration // in place of at, for a time that moves with the clock
	reason policy.Reason
}

func (v verdict) due(now time.Time) time.Time {
	if v.after != 0 {
		return now.Add(v.after)
	}
	return v.at
}

// A lasting verdict holds from one time until just before another.
type lasting struct {
	verdict
	from, until time.Time
}

// A question encodes what a verdict depends on, besides the stored texts.
type question []byte

func ask(about string) question { return make(question, 0, 384).texts(about) }

func (q question) numbers(numbers ...int64) question {
	for _, n := range numbers {
		q = binary.AppendVarint(q, n)
	}
	return q
}

func (q question) texts(texts ...string) question {
	q = q.numbers(int64(len(texts)))
	for _, text := range texts {
		q = append(q.numbers(int64(len(text))), text...)
	}
	return q
}

func (q question) leaf(l Leaf) question {
	q = q.texts(l.Name, l.CommonName, string(l.Algorithm), string(l.Encoding))
	q = q.texts(l.Organizations...).texts(l.OrganizationalUnits...).texts(l.Hosts...).texts(l.URIs...)
	q = q.numbers(int64(l.Lifetime), int64(l.RenewBefore), int64(len(l.Usages)))
	for _, usage := range l.Usages {
		q = q.numbers(int64(usage))
	}
	return q
}

// slotFor has room for about 29,000 verdicts.
var slotFor = memo.Func(8<<20, func(string) *atomic.Pointer[lasting] { return new(atomic.Pointer[lasting]) })

// remembered returns what judge does. judge may depend only on the question, on the texts, and on
// which of their certificates' dates, and of its own result, have passed.
func remembered(now time.Time, question question, texts [][]byte, judge func() (verdict, error)) (verdict, error) {
	for _, text := range texts {
		digest := sha256.Sum256(text)
		question = append(question, digest[:]...)
	}
	digest := sha256.Sum256(question)
	slot := slotFor(string(digest[:]))

	now = now.Round(0) // Certificates go by the wall clock.
	if known := slot.Load(); known != nil && !now.Before(known.from) && now.Before(known.until) {
		return known.verdict, nil
	}
	v, err := judge()
	if err == nil && !v.due(now).IsZero() {
		slot.Store(&lasting{v, now, nextDate(now, v.at, texts)})
	}
	return v, err
}

// nextDate returns the first of due and the certificates' dates that has not passed.
func nextDate(now, due time.Time, texts [][]byte) time.Time {
	next := now.AddDate(1, 0, 0)
	consider := func(date time.Time) {
		if !date.Before(now) && date.Before(next) {
			next = date
		}
	}
	consider(due)
	for _, text := range texts {
		certs, _ := pemtext.Text{Content: string(text)}.Certificates() // A key has none.
		for _, cert := range certs {
			consider(cert.NotBefore)
			consider(cert.NotAfter)
		}
	}
	return next
}
