//go:build gallery

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/secrettest"
)

// A carelessServer passes on only the passwords that choose returns.
type carelessServer struct {
	*fakeServer
	choose func(accepted, wanted [][]byte) ([][]byte, error)
}

func (c carelessServer) SetPasswords(ctx context.Context, login Login, passwords [][]byte) error {
	chosen, err := c.choose(c.accepted, passwords)
	if err != nil {
		return err
	}
	return c.fakeServer.SetPasswords(ctx, login, chosen)
}

// This runs the harness three more times, so it needs "go test -tags gallery".
func TestWrongOrderIsFound(t *testing.T) {
	for cause, choose := range map[string]func(accepted, wanted [][]byte) ([][]byte, error){
		"if it restarted": func(_, wanted [][]byte) ([][]byte, error) { return wanted[:1], nil },
		"a rotation is stuck": func(_, wanted [][]byte) ([][]byte, error) {
			if len(wanted) > 1 {
				return nil, outcome.PreconditionsNotMet(errors.New("it takes one password"))
			}
			return wanted, nil
		},
		"has loaded": func(accepted, wanted [][]byte) ([][]byte, error) {
			if len(accepted) > 0 && !bytes.Equal(accepted[0], wanted[0]) { // It has just been published.
				return wanted[:1], nil
			}
			return wanted, nil
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := subject(func(server *fakeServer) Server { return carelessServer{server, choose} })
			// These mistakes need no rare schedule, and the built-in rules would ask for many more runs.
			s.Schedules = 8
			s.Skip = []secrettest.Rule{secrettest.Deterministic, secrettest.HistoryFree, secrettest.CrashSafe, secrettest.Converges, secrettest.Quiet}
			findings, err := secrettest.Find(t, s)
			if err != nil {
				t.Fatal(err)
			}
			if !slices.ContainsFunc(findings, func(f secrettest.Finding) bool {
				return (f.Rule == "logins" || f.Rule == "rotation-ends") && strings.Contains(fmt.Sprint(f), cause)
			}) {
				t.Errorf("the findings are %v", findings)
			}
		})
	}
}
