package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
)

// kvVersion is the latest version at a path. It is zero for a missing path.
type kvVersion struct {
	// Data stays raw, so that other writers' numbers, lists and objects are written back
	// unchanged.
	Data     map[string]json.RawMessage `json:"data"`
	Metadata struct {
		Version   int    `json:"version"`
		Created   string `json:"created_time"`
		Destroyed bool   `json:"destroyed"`
	} `json:"metadata"`
}

// id identifies the version. It includes the creation time, because version numbers restart at
// 1 when a path's metadata is deleted.
func (v kvVersion) id() string { return fmt.Sprint(v.Metadata.Version, " ", v.Metadata.Created) }

// Read implements Store. It returns a value that is not a string as its JSON text.
func (v *vault) Read(ctx context.Context, path string) (policy.Data, string, error) {
	latest, err := v.latest(ctx, path)
	if err != nil {
		return nil, "", err
	}
	data := policy.Data{}
	for key, raw := range latest.Data {
		data[key] = text(raw)
	}
	return data, latest.id(), nil
}

// Write implements Store. It stores each new or changed value as a string.
func (v *vault) Write(ctx context.Context, path string, data policy.Data, version string) error {
	latest, err := v.latest(ctx, path)
	if err != nil {
		return err
	}
	if latest.id() != version {
		return ErrConflict
	}
	if latest.Metadata.Version == 0 {
		if err := v.checkMount(ctx); err != nil {
			return err
		}
	}
	fields := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		switch raw, ok := latest.Data[key]; {
		case ok && bytes.Equal(text(raw), data[key]):
			fields[key] = raw
		case utf8.Valid(data[key]):
			fields[key] = string(data[key])
		default:
			return outcome.PreconditionsNotMet(fmt.Errorf("key %q is not UTF-8, and Vault would alter it; encode it, as with base64", key))
		}
	}
	err = v.put(ctx, v.mount+"/data/"+path, map[string]any{"data": fields, "options": map[string]int{"cas": latest.Metadata.Version}})
	if err != nil {
		return fmt.Errorf("writing: %w", err)
	}
	return nil
}

// latest reads the latest version at path. It avoids the client's KVv2.Get, which reports a
// wrong mount or a proxy's 404 as a missing secret, and a deleted version as an empty secret.
func (v *vault) latest(ctx context.Context, path string) (kvVersion, error) {
	var reply struct {
		Data   kvVersion `json:"data"`
		Errors []string  `json:"errors"`
	}
	found, err := v.get(ctx, v.mount+"/data/"+path, &reply)
	switch latest, number := reply.Data, reply.Data.Metadata.Version; {
	case err != nil:
		return kvVersion{}, fmt.Errorf("reading: %w", err)
	case found && number > 0 && latest.Data != nil:
		return latest, nil
	case !found && number > 0 && latest.Metadata.Destroyed:
		return kvVersion{}, outcome.PreconditionsNotMet(fmt.Errorf(
			"%w for good (version %d); roll back with `vault kv rollback`, or start afresh with `vault kv metadata delete`", ErrDeleted, number))
	case !found && number > 0:
		return kvVersion{}, outcome.PreconditionsNotMet(fmt.Errorf(
			"%w (version %d); restore it with `vault kv undelete`, or start afresh with `vault kv metadata delete`", ErrDeleted, number))
	case !found && reply.Errors != nil && len(reply.Errors) == 0:
		return kvVersion{}, nil
	}
	return kvVersion{}, v.wrongMount()
}

// checkMount returns an error unless the mount is KV v2. KV v1 gives the same response for a
// missing path, but would ignore check-and-set. Any token that may use the mount can make this
// request.
func (v *vault) checkMount(ctx context.Context) error {
	var reply struct {
		Data struct {
			Options struct{ Version string }
		}
	}
	if _, err := v.get(ctx, "sys/internal/ui/mounts/"+v.mount, &reply); err != nil {
		return fmt.Errorf("reading the mount: %w", err)
	}
	if reply.Data.Options.Version != "2" {
		return v.wrongMount()
	}
	return nil
}

func (v *vault) wrongMount() error {
	return errors.New("no KV v2 engine answers at " + v.mount + "/; check --vault-address and --vault-mount")
}

func text(raw json.RawMessage) []byte {
	var s *string
	if json.Unmarshal(raw, &s) != nil || s == nil {
		return raw
	}
	return []byte(*s)
}
