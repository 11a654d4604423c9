package main

import (
	"time"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
)

func declare(e policy.Entry) policy.Entry {
	e.Staged, e.When.MaxAge, e.When.Now = true, time.Hour, time.Now()
	return e
}

func endStage(res secretkit.Result) { must(res.Advance(ctx, "password")) }
