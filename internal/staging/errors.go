package staging

// A StandaloneError is the failure of an entry that does not derive its values from earlier
// entries, which may therefore change without it.
type StandaloneError struct{ Err error }

func (e StandaloneError) Error() string { return e.Err.Error() }
func (e StandaloneError) Unwrap() error { return e.Err }

// A SupplyError means that the user's value could not be read, or was refused. The stored values
// remain right.
type SupplyError struct{ Err error }

func (e SupplyError) Error() string { return e.Err.Error() }
func (e SupplyError) Unwrap() error { return e.Err }

// A HeldError comes with a decision in which the entries that failed keep their stored
// values.
type HeldError struct {
	Err error
	// Outdated is true if one of those values should have followed something else, as a leaf
	// follows its CA, or if one has no value. A rotation must not go on as if it had.
	Outdated bool
}

func (e HeldError) Error() string { return e.Err.Error() }
func (e HeldError) Unwrap() error { return e.Err }

// A BlockingError is the failure of an entry whose stored values would stop working if the
// other entries went on.
type BlockingError struct{ Err error }

func (e BlockingError) Error() string { return e.Err.Error() }
func (e BlockingError) Unwrap() error { return e.Err }
