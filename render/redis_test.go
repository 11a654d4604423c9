package render_test

import (
	"testing"

	"github.com/secretkit/secretkit/render"
)

// These bytes are in users' clusters, so they must not change.
func TestRedisBytes(t *testing.T) {
	conf, err := render.Redis(settings{
		render.Comment("Generated"),
		{Key: "port", Value: 0}, {Key: "appendonly", Value: true}, {Key: "requirepass", Value: "a \"b\"\\\né"},
		{Key: "bind", Value: []string{"::1", "-*"}}, {Key: "save", Value: [][]int{{900, 1}, {60, 100}}},
	})
	const wantConf = `# Generated
port "0"
appendonly "yes"
requirepass "a \x22b\x22\x5c\x0a\xc3\xa9"
bind "::1" "-*"
save "900" "1"
save "60" "100"
`
	if err != nil || string(conf) != wantConf {
		t.Errorf("got %s, %v", conf, err)
	}
	acl, err := render.RedisACL(settings{render.Comment("left out"), {Key: "app", Value: []string{"on", ">abc", "(+get ~a:*)"}}})
	const wantACL = "user default off\nuser app on #ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad (+get ~a:*)\n"
	if err != nil || string(acl) != wantACL {
		t.Errorf("got %s, %v", acl, err)
	}
}

func TestRedisACLAddsNothingBesideADeclaredDefaultUser(t *testing.T) {
	acl, err := render.RedisACL(settings{{Key: "app", Value: []string{"off"}}, {Key: "default", Value: []string{"on", "nopass"}}})
	if err != nil || string(acl) != "user app off\nuser default on nopass\n" {
		t.Errorf("got %s, %v", acl, err)
	}
}

func TestRedisRefusalsNameTheSetting(t *testing.T) {
	for says, s := range map[string]settings{
		`"a b": the key must`:    {{Key: "a b", Value: marker}},
		`"K": the list is empty`: just([]string{}),
		`"K": is a list or map`:  just(map[string]string{"a": marker}),
	} {
		_, err := render.Redis(s)
		wantRefusal(t, err, says)
	}
	for says, s := range map[string]settings{
		"a user's name cannot":       {{Key: "a\nuser b", Value: []string{"on"}}},
		"must be a list of rules":    just("on >hunter2"),
		"each rule as an item":       just([]string{"~hunter2 +@all"}),
		"a selector must be one":     just([]string{"(+get ~hunter2) (+@all ~*)"}),
		"whole rule, from ( to )":    just([]string{"(+get", "~hunter2)"}),
		"a password cannot be empty": just([]string{">"}),
		"none to remove":             just([]string{"<hunter2"}),
		"a rule cannot be empty, or": just([]string{""}),
	} {
		_, err := render.RedisACL(s)
		wantRefusal(t, err, says)
	}
}
