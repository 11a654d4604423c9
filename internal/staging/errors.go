package staging

// A StandaloneError is the failure of an entry that does not derive its values from earlier
// entries, which may therefore change without it.
type StandaloneError struct{ Err error }

func (e StandaloneError) Error() string { return e.Err.Error() }
func (e StandaloneError) Unwrap() error { return e.Err }

// A HeldError comes with a decision in which the entries that failed keep their stored
// values.
type HeldError struct {
	Err error
	// Outdated is true if one of those values should have followed something else, as a leaf
	// follows its CA. A rotation must not go on as if it had.
	Outdated bool
}

func (e HeldError) Error() string { return e.Err.Error() }
func (e HeldError) Unwrap() error { return e.Err }
