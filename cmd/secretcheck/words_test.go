package main

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestNoAdviceSpeaksOfASubject(t *testing.T) {
	files, err := filepath.Glob("../../internal/harness/rule/*.go")
	if err != nil {
		t.Fatal(err)
	}
	speaks, seen := regexp.MustCompile(`\b(Subject|secrettest)\.[A-Z]`).MatchString, 0
	fset := token.NewFileSet()
	for _, path := range files {
		file, err := parser.ParseFile(fset, path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(n ast.Node) bool {
			expr, ok := n.(ast.Expr)
			if !ok || strings.HasSuffix(path, "_test.go") {
				return true
			}
			// Only a literal, or a sum of literals, has a value here.
			v, err := types.Eval(fset, nil, token.NoPos, types.ExprString(expr))
			if err != nil || v.Value == nil || v.Value.Kind() != constant.String || !speaks(constant.StringVal(v.Value)) {
				return true
			}
			if seen++; speaks(inFlags(constant.StringVal(v.Value))) {
				t.Errorf("%s: %s", fset.Position(n.Pos()), inFlags(constant.StringVal(v.Value)))
			}
			return false
		})
	}
	if seen < 10 {
		t.Errorf("only %d texts were found", seen)
	}
}
