package policy

import (
	"bytes"
	"context"
	"slices"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
)

// makeValues calls Supplied, the source or the generator. It may return values together
// with an error.
func (s *step) makeValues(ctx context.Context) (Data, error) {
	switch e := s.entry; {
	case e.supplied():
		return s.readSupplied(ctx)
	case e.grouped():
		return s.generateGroup(ctx, e.Group.Generate, s.stored.Data)
	case e.Value != nil:
		value, err := e.Value(ctx, s.settled)
		return Data{e.Key: value}, err
	default:
		value, err := e.Generate(ctx, s.settled)
		return Data{e.Key: value}, err
	}
}

func (s *step) readSupplied(ctx context.Context) (Data, error) {
	var given Data
	var err error
	if e := s.entry; e.grouped() {
		given, err = e.Group.Supplied(ctx, s.entryValues(s.stored.Data), s.settled)
	} else {
		given = Data{}
		given[e.Key], err = e.Supplied(decide.WithCurrent(ctx, s.stored.Data[e.Key]), s.settled)
	}
	values := s.entryValues(given)
	for i := 0; err == nil && i < s.size(); i++ {
		if len(bytes.TrimSpace(values[s.key(i)])) == 0 {
			err = fault.Preconditions.Errorf("the supplied value of %q is absent or empty; set it, or stop supplying it to get a generated one", s.key(i))
		}
	}
	if err != nil {
		err = staging.SupplyError{Err: err}
	}
	return values, err
}

func (s *step) generateGroup(ctx context.Context, generate func(ctx context.Context, current, settled Data) (Data, error), current Data) (Data, error) {
	keys := s.entry.Group.Keys
	values, err := generate(ctx, s.entryValues(current), s.settled)
	if err == nil && !slices.Equal(values.keys(), slices.Sorted(slices.Values(keys))) {
		err = fault.Invalid.Errorf("its group's generator returned the keys %v, and not %q", values, keys)
	}
	return values, err
}
