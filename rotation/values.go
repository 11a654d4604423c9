package rotation

import (
	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/internal/redact"
	"github.com/secretkit/secretkit/policy"
)

// values returns new copies of an entry's current values, and then of its next or previous ones. It
// is a func so that printers cannot reach them.
type values func() []policy.Data

func valuesOf(res secretkit.Result, keys []string) values {
	return func() (all []policy.Data) {
		for _, key := range keys {
			for i, value := range res.Values(key) {
				if i == len(all) {
					all = append(all, policy.Data{})
				}
				all[i][key] = value
			}
		}
		return all
	}
}

// toLast returns the values that must not expire during a stage.
func (v values) toLast(stage string) []policy.Data {
	if stage == string(policy.Published) {
		return v()[:1]
	}
	return v()
}

func (v values) redact(text string) string {
	if text == "" {
		return ""
	}
	var all []map[string][]byte
	for _, data := range v() {
		all = append(all, data)
	}
	return redact.Values(text, all...)
}

// redactError is for the caller's errors, in which a server may quote a password.
func (v values) redactError(err error) error {
	if err == nil {
		return nil
	}
	if text := v.redact(err.Error()); text != err.Error() {
		return redact.As(text, err)
	}
	return err
}
