package state_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/state"
)

type fields = map[string]string

// runsOf makes each run once, as a Secret with the given fields.
func runsOf(run func(i int) fields) state.Runs {
	var states []state.State
	return func(n int) []state.State {
		for len(states) < n {
			states = append(states, state.State{secret("app", run(len(states)))})
		}
		return states[:n]
	}
}

func text(r *rand.Rand, alphabet string, length int) string {
	out := make([]byte, length)
	for i := range out {
		out[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(out)
}

const letters = "abcdefghijklmnopqrstuvwxyz"

// iniFile holds each password under its key, and again in a file, escaped in a
// way that Forms does not know.
func iniFile(passwords ...string) fields {
	out := fields{"data.file": "host = db\n"}
	for i, password := range passwords {
		out[fmt.Sprint("data.password", i)] = password
		out["data.file"] += fmt.Sprintf("password%d = '%s'\n", i, strings.ReplaceAll(password, "'", "''"))
	}
	return out
}

func differ(a, b state.Runs) []state.Difference {
	return new(state.Comparer).Differ(a, b, state.Focus{}, state.Thorough)
}

func unsteady(runs state.Runs) []state.Difference {
	return new(state.Comparer).Varying(runs, state.Focus{}, state.Thorough)
}

func TestStreakOfLuckIsNoDifference(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	quoteInFirst := func(n int) state.Runs {
		return runsOf(func(i int) fields {
			if i < n {
				return iniFile(text(r, letters, 8) + "'" + text(r, letters, 8))
			}
			return iniFile(text(r, letters, 16))
		})
	}
	for _, streak := range []int{2, 8, 20} {
		if diff := differ(quoteInFirst(streak), quoteInFirst(0)); len(diff) > 0 {
			t.Errorf("a quote in %d passwords in a row is taken for a fault: %v", streak, diff)
		}
	}
}

func TestFileWithAnotherPasswordDiffers(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	right := runsOf(func(int) fields { return iniFile(text(r, letters, 16)) })
	stale := runsOf(func(int) fields {
		out := iniFile(text(r, letters, 16))
		out["data.password0"] = text(r, letters, 16)
		return out
	})
	if diff := differ(right, stale); len(diff) != 1 || diff[0].Field != "data.file" {
		t.Errorf("differences: %v, want data.file", diff)
	}
}

func TestAValueFromTheSpecIsComparedWhereAnotherWasRandom(t *testing.T) {
	r, comparer := rand.New(rand.NewPCG(1, 1)), &state.Comparer{}
	comparer.Varying(runsOf(func(int) fields { return fields{"data.password": text(r, letters, 16)} }), state.Focus{}, state.Thorough)
	holding := func(password string) state.Runs {
		owner := state.Object{ID: state.ID{Group: "example.com", Kind: "Database"}, Fields: fields{"spec.password": "second-choice"}}
		return func(n int) []state.State {
			return slices.Repeat([]state.State{{owner, secret("app", fields{"data.password": password})}}, n)
		}
	}
	if diff := comparer.Differ(holding("second-choice"), holding("first-choice"), state.Focus{}, state.Thorough); len(diff) != 1 {
		t.Errorf("got %v, want the password", diff)
	}
}

func TestEachSideOfAnUnsteadyObjectIsOneRun(t *testing.T) {
	// Each field, sorted alone, would have "amber" on one side and "blue" on the other.
	colours := []string{"amber", "blue"}
	diff := unsteady(runsOf(func(i int) fields { return fields{"data.first": colours[i%2], "data.second": colours[1-i%2]} }))
	if len(diff) != 2 || diff[0].A == diff[1].A || diff[0].B == diff[1].B {
		t.Errorf("no run had these values: %v", diff)
	}
}

func TestValuesThatMeetByChanceAreSteady(t *testing.T) {
	for name, tc := range map[string]struct {
		times int // how often each of the first two values occurs
		run   func(value int) fields
	}{
		"a PIN":        {3, func(value int) fields { return fields{"data.pin": fmt.Sprintf("%04d", value)} }},
		"a key's name": {3, func(value int) fields { return fields{fmt.Sprintf("annotations.id-%04x", value): "true"} }},
		"the last byte of a wrapped key": {6, func(value int) fields {
			return fields{"data.key": fmt.Sprintf("%016x\n%02x", rand.Uint64(), value)}
		}},
	} {
		runs := runsOf(func(i int) fields {
			if i < 2*tc.times {
				return tc.run(i % 2)
			}
			return tc.run(i)
		})
		if diff := unsteady(runs); len(diff) > 0 {
			t.Errorf("%s is taken for nondeterminism: %v", name, diff)
		}
	}
}

func TestRandomnessAloneRaisesNoAlarm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		count := rapid.IntRange(1, 4).Draw(t, "passwords")
		length := rapid.IntRange(12, 32).Draw(t, "length")
		run := func(int) fields {
			passwords := make([]string, count)
			for i := range passwords {
				passwords[i] = text(r, letters+`'`, length)
			}
			out := iniFile(passwords...)
			out["data.pin"] = text(r, "0123456789", 4)
			out["data.key"] = text(r, letters, 64) + "\n" + base64.StdEncoding.EncodeToString([]byte{byte(r.Uint32())})
			return out
		}
		if diff := unsteady(runsOf(run)); len(diff) > 0 {
			t.Fatalf("taken for nondeterminism: %v", diff)
		}
		if diff := differ(runsOf(run), runsOf(run)); len(diff) > 0 {
			t.Fatalf("taken for a difference: %v", diff)
		}
	})
}

func TestOutcomesThatComeBackAreUnsteady(t *testing.T) {
	// In each outcome, $ is the stored password, and each ? is other random text.
	for name, outcomes := range map[string][2]string{
		"a part of a line is missing":        {"user=app password=$", "password=$"},
		"a line is missing":                  {"password=$\nDEBUG\n", "password=$\n"},
		"lines between random ones swap":     {"?\na=1\nb=2\n?", "?\nb=2\na=1\n?"},
		"a line moves past a password's one": {"?\na=1\npassword=$\n?", "?\npassword=$\na=1\n?"},
	} {
		r := rand.New(rand.NewPCG(1, 1))
		runs := runsOf(func(i int) fields {
			password, file := text(r, letters, 16), outcomes[i%4/3]
			for strings.Contains(file, "?") {
				file = strings.Replace(file, "?", text(r, letters, 16), 1)
			}
			return fields{"data.password": password, "data.file": strings.ReplaceAll(file, "$", password)}
		})
		if diff := unsteady(runs); len(diff) != 1 || diff[0].Field != "data.file" {
			t.Errorf("%s: unsteady: %v, want data.file", name, diff)
		}
	}
}

func TestNumberThatCanLookLikeATimeIsSteady(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	runs := runsOf(func(int) fields {
		id := fmt.Sprint(r.Uint32())
		return fields{"data.id": id, "data.file": "[mysqld]\nserver_id=" + id + "\n"}
	})
	if diff := unsteady(runs); len(diff) > 0 {
		t.Errorf("taken for nondeterminism: %v", diff)
	}
}

func TestDeviationCountsFromFourRunsOn(t *testing.T) {
	usual := fields{"data.flag": "on", "data.file": "a=1\nb=2\nc=3\n"}
	for name, deviant := range map[string]func(i int) fields{
		"a key is missing":  func(int) fields { return fields{"data.file": usual["data.file"]} },
		"a line is missing": func(int) fields { return fields{"data.flag": "on", "data.file": "a=1\nb=2\n"} },
		"each time another line is missing": func(i int) fields {
			return fields{"data.flag": "on", "data.file": strings.Join(slices.Delete([]string{"a=1", "b=2", "c=3", ""}, i, i+1), "\n")}
		},
	} {
		for times, want := range map[int]int{3: 0, 4: 1} {
			runs := runsOf(func(i int) fields {
				if i < times {
					return deviant(i)
				}
				return usual
			})
			if diff := unsteady(runs); len(diff) != want {
				t.Errorf("%s in %d runs: unsteady: %v, want %d fields", name, times, diff, want)
			}
		}
	}
}

// tokenFile holds count random tokens under their keys, and again in a file with
// one fixed entry.
func tokenFile(r *rand.Rand, count int, separator string, order func([]string)) state.Runs {
	return runsOf(func(int) fields {
		out, entries := fields{}, []string{"monitor:anonymous"}
		for i := range count {
			token := text(r, letters, 16)
			out[fmt.Sprint("data.token", i)] = token
			entries = append(entries, fmt.Sprint(token, ":user", i))
		}
		order(entries)
		out["data.file"] = strings.Join(entries, separator)
		return out
	})
}

func TestOrderByRandomValuesIsSteady(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		descending := rapid.Bool().Draw(t, "descending")
		runs := tokenFile(r, rapid.IntRange(1, 8).Draw(t, "tokens"), rapid.SampledFrom([]string{"\n", ","}).Draw(t, "separator"),
			func(entries []string) {
				if slices.Sort(entries); descending {
					slices.Reverse(entries)
				}
			})
		if diff := unsteady(runs); len(diff) > 0 {
			t.Fatalf("taken for nondeterminism: %v", diff)
		}
	})
}

func TestShuffledRandomValuesAreUnsteady(t *testing.T) {
	for count := 1; count <= 8; count++ {
		for _, separator := range []string{"\n", ","} {
			r := rand.New(rand.NewPCG(1, 1))
			runs := tokenFile(r, count, separator, func(entries []string) {
				r.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
			})
			if diff := unsteady(runs); len(diff) != 1 || diff[0].Field != "data.file" {
				t.Errorf("%d tokens joined by %q: unsteady: %v, want data.file", count, separator, diff)
			}
		}
	}
}
