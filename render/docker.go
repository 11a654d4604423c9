package render

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

// Registry is a login for a container registry. When it is printed, logged or marshalled, it
// shows none of its fields.
type Registry struct {
	// Server is the registry part of the image name, such as registry.example.com:5000.
	Server string

	Username, Password string
}

// DockerConfigJSON renders the .dockerconfigjson key of an image pull Secret, with the
// registries in order. Every field is required. It returns an error if a Server appears twice,
// or if a Username contains a colon, because clients split the login there.
func DockerConfigJSON(registries ...Registry) ([]byte, error) {
	const function = "DockerConfigJSON"
	auths := make([]Setting, len(registries))
	seen := make(map[string]bool, len(registries))
	for i, r := range registries {
		err := r.check()
		if err == nil && seen[r.Server] {
			err = errors.New("the Server appears twice")
		}
		if err != nil {
			return nil, invalidInput(function, fmt.Errorf("registry %d: %w", i, err))
		}
		seen[r.Server] = true
		auths[i] = Setting{Key: r.Server, Value: []Setting{
			{Key: "username", Value: r.Username},
			{Key: "password", Value: r.Password},
			{Key: "auth", Value: base64.StdEncoding.EncodeToString([]byte(r.Username + ":" + r.Password))},
		}}
	}
	file, err := JSON([]Setting{{Key: "auths", Value: auths}})
	if err != nil { // Only the size limit can fail here, and that error would quote a Server.
		return nil, invalidInput(function, fmt.Errorf("the input %w", errTooLarge))
	}
	return file, nil
}

func (r Registry) check() error {
	for _, field := range []struct{ name, text string }{{"Server", r.Server}, {"Username", r.Username}, {"Password", r.Password}} {
		if field.text == "" {
			return fmt.Errorf("the %s is empty", field.name)
		}
		if err := checkRawText(field.text); err != nil {
			return fmt.Errorf("the %s %w", field.name, err)
		}
	}
	switch {
	case !madeOf(r.Server, "-._:/*[]"):
		return errors.New("the Server must be a host with an optional scheme, port and path, and no login or white space")
	case strings.Contains(r.Username, ":"):
		return errors.New("the Username holds a colon, where readers would split it")
	}
	return nil
}
