package state_test

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/state"
)

func secret(name string, fields map[string]string) state.Object {
	return state.Object{ID: state.ID{Kind: "Secret", Name: name}, Fields: fields}
}

func sample(n int, run func(i int) state.State) state.Sample {
	var states []state.State
	for i := range n {
		states = append(states, run(i))
	}
	return state.NewSample(states...)
}

func TestRandomPartsAreMaskedAndTheRestStays(t *testing.T) {
	s := sample(4, func(i int) state.State {
		password, name := rand.Text(), "auth-"+rand.Text()
		return state.State{
			secret(name, map[string]string{"data.password": password}),
			secret("settings", map[string]string{
				"annotations.from": name,
				"annotations.at":   fmt.Sprintf("written 2030-01-02T03:04:0%dZ", i),
				"data.file":        "DEBUG = True\nBASIC = " + base64.StdEncoding.EncodeToString([]byte(password)) + "\nSALT = " + rand.Text(),
			}),
		}
	})
	got := map[string]string{}
	for p, value := range s.Views[3] {
		got[p.String()] = value
	}
	want := map[string]string{
		"Secret auth-* data.password":      "‹auth-*/password›",
		"Secret settings annotations.from": "auth-*",
		"Secret settings annotations.at":   "written ‹time›",
		"Secret settings data.file":        "DEBUG = True\nBASIC = ‹auth-*/password›\n‹random›",
	}
	if d := cmp.Diff(want, got); d != "" {
		t.Errorf("view (-want +got):\n%s", d)
	}
}

func TestOnlyAChangedSettingMakesADifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		setting := rapid.StringMatching(`[A-Z]{1,3} = [a-c]{1,2}`)
		a, b := setting.Draw(t, "a"), setting.Draw(t, "b")
		runs := func(line string) state.Sample {
			return sample(8, func(int) state.State {
				password := rand.Text()
				return state.State{secret("app", map[string]string{"data.password": password, "data.file": line + "\nkey=" + password + "\n" + rand.Text()})}
			})
		}
		if diff := state.Differences(runs(a), runs(b)); (len(diff) > 0) != (a != b) {
			t.Fatalf("differences: %v", diff)
		}
	})
}

func TestAnotherPasswordIsToldFromACopy(t *testing.T) {
	runs := func(copied bool) state.Sample {
		return sample(8, func(int) state.State {
			first, second := rand.Text(), rand.Text()
			if copied {
				second = first
			}
			return state.State{secret("a", map[string]string{"data.password": first}), secret("b", map[string]string{"data.password": second})}
		})
	}
	if diff := state.Differences(runs(true), runs(false)); len(diff) != 1 || diff[0].Name != "b" {
		t.Errorf("differences: %v, want one in b", diff)
	}
}
