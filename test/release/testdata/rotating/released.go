package main

import (
	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
)

func declare(e policy.Entry) policy.Entry { return e }

func endStage(secretkit.Result) {}
