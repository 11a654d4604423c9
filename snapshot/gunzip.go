package snapshot

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
)

var gzipMagic = []byte{0x1f, 0x8b}

// An unpacker decompresses each key once, and applies one size limit to all keys together.
type unpacker struct {
	limit, left int
	overflow    error
	done        map[Ref]unpacked
}

type unpacked struct {
	data []byte
	err  error
}

func newUnpacker(limit int) *unpacker {
	return &unpacker{limit: limit, left: limit, done: map[Ref]unpacked{}}
}

func (u *unpacker) value(ref Ref, data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, gzipMagic) {
		return data, nil
	}
	ref = Ref{Namespace: ref.Namespace, Name: ref.Name, Key: ref.Key}
	got, ok := u.done[ref]
	if !ok {
		got.data, got.err = u.unpack(ref, data)
		u.done[ref] = got
	}
	return got.data, got.err
}

// unpack decompresses twice, first only to measure the size. Content over the limit is
// therefore never held in memory, and other content takes one allocation.
func (u *unpacker) unpack(ref Ref, packed []byte) ([]byte, error) {
	if u.overflow != nil {
		return nil, u.overflow
	}
	z, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, badGzip(ref, err)
	}
	size, err := io.Copy(io.Discard, io.LimitReader(z, int64(u.left)))
	u.left -= int(size) // Damaged content counts too, which bounds the time spent.
	if err != nil {
		return nil, badGzip(ref, err)
	}
	if _, err := io.ReadFull(z, make([]byte, 1)); err == nil {
		u.overflow = ref.preconditionErr("takes the unpacked content past the limit of %d bytes", u.limit)
		return nil, u.overflow
	} else if !errors.Is(err, io.EOF) {
		return nil, badGzip(ref, err)
	}
	data := make([]byte, size)
	if err = z.Reset(bytes.NewReader(packed)); err == nil {
		_, err = io.ReadFull(z, data)
	}
	if err != nil {
		return nil, badGzip(ref, err)
	}
	return data, nil
}

func badGzip(ref Ref, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return ref.preconditionErr("holds truncated gzip")
	}
	return ref.preconditionErr("holds damaged gzip")
}
