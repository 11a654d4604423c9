package render_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/render"
)

func operatorSettings() settings {
	return settings{
		render.Comment("header"),
		{Key: "mode", Value: "a"},
		{Key: "debug", Value: true, Omit: true},
		{Key: "db", Value: settings{{Key: "password", Value: "p"}, {Key: "host", Value: "h"}}},
		{Key: "cache", Value: map[string]int{"size": 1, "token": 2}},
		{Key: "s3", Value: settings{{Key: "key", Value: "k"}}, Omit: true},
	}
}

func TestOverrideLayersAUsersSettings(t *testing.T) {
	const (
		mode  = `mode = "a"|`
		db    = `db = {password = "p", host = "h"}|`
		cache = `cache = {size = 1, token = 2}|`
	)
	for _, c := range []struct {
		name string
		user any
		want string
	}{
		{"none", nil, mode + db + cache},
		{"an unset RawExtension", (*runtime.RawExtension)(nil), mode + db + cache},
		{"an empty RawExtension", runtime.RawExtension{}, mode + db + cache},
		{"a replaced key keeps its place", map[string]string{"mode": "b"}, `mode = "b"|` + db + cache},
		{"an omitted key keeps its place", map[string]bool{"debug": false}, mode + "debug = false|" + db + cache},
		{"new keys follow, sorted", json.RawMessage(`{"z": 1, "b": 9007199254740993}`), mode + db + cache + "b = 9007199254740993|z = 1|"},
		{"a map of JSON", map[string]runtime.RawExtension{"z": {Raw: []byte(`[1.0]`)}}, mode + db + cache + "z = [1.0]|"},
		{"a []Setting keeps its order", settings{{Key: "z", Value: 1}, {Key: "mode", Omit: true}, {Key: "b", Value: 2}}, mode + db + cache + "z = 1|b = 2|"},
		{"a section is layered", json.RawMessage(`{"db": {"a": 1, "host": "x"}}`), mode + `db = {password = "p", host = "x", a = 1}|` + cache},
		{"a map is replaced", json.RawMessage(`{"cache": {"a": 1}}`), mode + db + "cache = {a = 1}|"},
		{"an omitted section stays out", json.RawMessage(`{"s3": {"a": 1}}`), mode + db + cache + "s3 = {a = 1}|"},
		{"a key that only starts like a protected one", map[string]int{"secrets": 1}, mode + db + cache + "secrets = 1|"},
		{"a plain key above a protected dotted one", map[string]string{"mode": "b", "log": "x"}, `mode = "b"|` + db + cache + `log = "x"|`},
	} {
		t.Run(c.name, func(t *testing.T) {
			base := operatorSettings()
			merged, err := render.Override(base, c.user, "db.password", "secret", "mode.fixed", "log.file")
			if err != nil {
				t.Fatal(err)
			}
			if d := cmp.Diff("# header|"+c.want, strings.ReplaceAll(rendered(t, render.TOML, merged), "\n", "|")); d != "" {
				t.Errorf("(-want +got):\n%s", d)
			}
			if d := cmp.Diff(operatorSettings(), base); d != "" {
				t.Errorf("base changed:\n%s", d)
			}
		})
	}
}

func TestOverrideRefuses(t *testing.T) {
	many := map[string]string{}
	for i := range 500 {
		many["secret."+strconv.Itoa(i)] = marker
	}
	for _, c := range []struct {
		name string
		user any
		says string
	}{
		{"each protected key", map[string]string{"mode": marker, "debug": marker, "ok": marker}, `remove "debug", "mode"`},
		{"one that the operator does not set", map[string]string{"secret": marker}, `remove "secret"`},
		{"another letter case", map[string]string{"MODE": marker}, `remove "MODE"`},
		{"a letter that folds to ASCII", map[string]string{"ſecret": marker}, `remove "ſecret"`},
		{"the Kelvin sign", json.RawMessage(`{"s3": {"\u212aey": "hunter2"}}`), "remove \"s3.\u212aey\""},
		{"a key in a section", json.RawMessage(`{"db": {"Password": "hunter2"}}`), `remove "db.Password"`},
		{"a key in an omitted section", json.RawMessage(`{"s3": {"key": "hunter2"}}`), `remove "s3.key"`},
		{"a key in a new section", json.RawMessage(`{"new": {"key": "hunter2"}}`), `remove "new.key"`},
		{"the dotted spelling", map[string]string{"db.password": marker}, `remove "db.password"`},
		{"wiping the section", json.RawMessage(`{"db": null}`), `remove "db"`},
		{"replacing the map that holds one", json.RawMessage(`{"cache": {"size": 2}}`), `remove "cache"`},
		{"many keys below one", many, "and 480 more"},
		{"code", map[string]any{"a": []any{render.PythonCode(marker)}}, `"a"[0]: is Python code`},
		{"a preamble", settings{render.Preamble(marker)}, "is Python code"},
		{"a list", json.RawMessage(`["hunter2"]`), "must be a map"},
		{"a key twice", settings{{Key: "a"}, {Key: "a"}}, `"a": the key appears twice`},
	} {
		t.Run(c.name, func(t *testing.T) {
			merged, err := render.Override(operatorSettings(), c.user, "mode", "debug", "SECRET", "db.password", "cache.token", "s3.key", "new.key")
			wantRefusal(t, err, c.says)
			if merged != nil {
				t.Errorf("got %v beside the error", merged)
			}
		})
	}
}

func TestINIRefusesAnOverrideThatAProtectedSettingWouldInherit(t *testing.T) {
	base := settings{{Key: "database", Value: settings{{Key: "name", Value: "shop"}}}, {Key: "log.file", Value: settings{}}}
	for _, c := range []struct {
		name, protected, user string
		python, goINI         string // what the refusal names
	}{
		{"at the top level", "database.host", `{"Host": "hunter2"}`, "Host", ""},
		{"under DEFAULT", "database.host", `{"DEFAULT": {"host": "hunter2"}}`, "DEFAULT.host", ""},
		{"under DEFAULT, for the top level", "host", `{"DEFAULT": {"host": "hunter2"}}`, "DEFAULT.host", "DEFAULT.host"},
		{"beside a protected section", "database", `{"port": 1}`, "port", ""},
		{"in a parent section", "log.file.path", `{"log": {"path": "hunter2"}}`, "", "log.path"},
		{"in another section", "database.host", `{"cache": {"host": "hunter2"}}`, "", ""},
		{"under another name", "database.host", `{"ghost": 1, "ost": 2}`, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			merged, err := render.Override(base, json.RawMessage(c.user), c.protected)
			if err == nil { // A second layer must not lose the refusal.
				merged, err = render.Override(merged, map[string]any{"more": map[string]int{"a": 1}})
			}
			if err != nil {
				t.Fatal(err)
			}
			rendered(t, render.YAML, merged)
			check := func(format func([]render.Setting) ([]byte, error), named string) {
				t.Helper()
				if named == "" {
					rendered(t, format, merged)
					return
				}
				_, err := format(merged)
				wantRefusal(t, err, "remove "+strconv.Quote(named))
			}
			check(render.INIPython, c.python)
			check(render.INIGo, c.goINI)
		})
	}
}

func TestOverrideMatchesEditingTheListDirectly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, user := genSettings(genNested).Draw(t, "base"), genSettings(genNested).Draw(t, "user")
		edited := slices.Clone(base)
		for _, s := range user {
			switch i := slices.IndexFunc(edited, func(e render.Setting) bool { return e.Key == s.Key }); {
			case s.Omit:
			case i >= 0:
				edited[i] = s
			default:
				edited = append(edited, s)
			}
		}
		merged := base
		for _, pass := range []string{"once", "twice"} {
			var err error
			if merged, err = render.Override(merged, user); err != nil {
				t.Fatal(err)
			}
			if d := cmp.Diff(rendered(t, render.Python, edited), rendered(t, render.Python, merged)); d != "" {
				t.Fatalf("(-edited +layered %s):\n%s", pass, d)
			}
		}
	})
}
