package render

import (
	"errors"
	"reflect"
)

// Table maps the fields of a resource R to settings, in order. The same table renders the
// settings and reports which of them changed, so the two cannot drift apart. Build its rows
// with [Flag], [Value] and [Optional].
type Table[R any] []Field[R]

// Field is a row of a [Table].
type Field[R any] struct {
	key  string
	read func(R) (value any, omit bool)
}

// Flag returns a row that is written as true if the field is true, and omitted otherwise. Use
// [Value] to write false too.
func Flag[R any, B ~bool](key string, get func(R) B) Field[R] {
	return Field[R]{key, func(r R) (any, bool) { return true, !bool(get(r)) }}
}

// Value returns a row that is always written.
func Value[R, V any](key string, get func(R) V) Field[R] {
	return Field[R]{key, func(r R) (any, bool) { return get(r), false }}
}

// Optional returns a row that is omitted if the field is nil.
func Optional[R, V any](key string, get func(R) *V) Field[R] {
	return Field[R]{key, func(r R) (any, bool) {
		value := get(r)
		return value, value == nil
	}}
}

// setting returns the row's Setting for r. For the zero Field it has no key, which every
// format rejects.
func (f Field[R]) setting(r R) Setting {
	if f.read == nil {
		return Setting{}
	}
	value, omit := f.read(r)
	return Setting{Key: f.key, Value: value, Omit: omit}
}

// Settings returns a setting for each row, with its value in r.
func (t Table[R]) Settings(r R) []Setting {
	settings := make([]Setting, len(t))
	for i, f := range t {
		settings[i] = f.setting(r)
	}
	return settings
}

// Changed returns the keys of the rows that differ between applied and current, in the table's
// order. It compares what would be rendered: pointers are compared by the values they point
// to, a nil slice equals an empty slice, and spacing and key order in JSON are ignored. It
// returns an error for a value that no format can render.
//
// Store applied where it survives a restart of the operator. The resource's status works if
// applied holds nothing secret.
func (t Table[R]) Changed(applied, current R) ([]string, error) {
	var changed []string
	for _, f := range t {
		if f.key == "" {
			return nil, invalidInput("Table.Changed", errors.New("a row has no key"))
		}
		same, err := sameSetting(f.setting(applied), f.setting(current))
		if err != nil {
			return nil, invalidInput("Table.Changed", atKey(f.key, err))
		}
		if !same {
			changed = append(changed, f.key)
		}
	}
	return changed, nil
}

func sameSetting(a, b Setting) (bool, error) {
	if a.Omit || b.Omit {
		return a.Omit == b.Omit, nil
	}
	first, err := new(builder).value(reflect.ValueOf(a.Value), 1)
	if err != nil {
		return false, err
	}
	second, err := new(builder).value(reflect.ValueOf(b.Value), 1)
	return first.equal(second), err
}
