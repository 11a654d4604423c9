package render_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"

	"github.com/secretkit/secretkit/render"
)

// everyForm prints, logs and marshals value.
func everyForm(t *testing.T, value any) map[string]string {
	forms := map[string]string{}
	for _, verb := range strings.Fields("%v %+v %#v %s %q %x %X %d %t %10.3v") {
		forms[verb] = fmt.Sprintf(verb, value)
	}
	var text, object, viaLogr bytes.Buffer
	slog.New(slog.NewTextHandler(&text, nil)).Info("", "value", value)
	slog.New(slog.NewJSONHandler(&object, nil)).Info("", "value", value)
	logr.FromSlogHandler(slog.NewTextHandler(&viaLogr, nil)).Info("", "value", value)
	forms["slog text"], forms["slog JSON"], forms["logr to slog"] = text.String(), object.String(), viaLogr.String()
	funcr.New(func(_, line string) { forms["logr"] = line }, funcr.Options{}).Info("", "value", value)
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	forms["JSON"] = string(encoded)
	return forms
}

func showsMarker(text string) bool {
	for _, spelling := range []string{
		marker, hex.EncodeToString([]byte(marker)), base64.StdEncoding.EncodeToString([]byte(marker)), strings.Trim(fmt.Sprintf("%d", []byte(marker)), "[]"),
	} {
		if strings.Contains(strings.ToLower(text), strings.ToLower(spelling)) {
			return true
		}
	}
	return false
}

func TestNoValueShowsWhenPrintedLoggedOrMarshalled(t *testing.T) {
	setting := render.Setting{Key: "DB_PASSWORD", Value: marker}
	connection := render.Connection{User: marker, Password: marker, Host: marker, Database: marker, Path: marker, Params: settings{setting}}
	registry := render.Registry{Server: marker, Username: marker, Password: marker}
	template, err := render.ParseTemplate(marker + `{{ "` + marker + `" }}`)
	if err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]any{
		"a kube login":           render.KubeLogin{Server: marker, Key: []byte(marker), Token: marker},
		"a template":             template,
		"a setting":              setting,
		"a pointer":              &setting,
		"a slice":                settings{setting, {Key: "K", Value: []byte(marker), Omit: true}, render.Comment(marker)},
		"nested settings":        just(settings{setting}),
		"a map":                  map[string]render.Setting{"a": setting},
		"a field":                struct{ Settings settings }{settings{setting}},
		"a connection":           connection,
		"connections":            []*render.Connection{&connection},
		"a registry":             registry,
		"registries":             []render.Registry{registry},
		"a table with a closure": render.Table[int]{render.Value("K", func(int) string { return marker })},
	} {
		for form, text := range everyForm(t, value) {
			if showsMarker(text) {
				t.Errorf("%s under %s: %s", name, form, text)
			}
		}
	}
	for form, text := range everyForm(t, setting) {
		if !strings.Contains(text, setting.Key) {
			t.Errorf("%s does not show the key: %s", form, text)
		}
	}
	for form, text := range everyForm(t, struct{ Value string }{marker}) {
		if !showsMarker(text) && form != "%10.3v" {
			t.Errorf("this test would miss a leak under %s: %s", form, text)
		}
	}
}
