//go:build api

package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// checkOutRelease returns a folder that holds the released commit's files.
func checkOutRelease(t *testing.T) string {
	text, err := os.ReadFile("released-commit")
	must(t, err)
	commit, dir := strings.TrimSpace(string(text)), t.TempDir()
	archive := filepath.Join(t.TempDir(), "release.tar")
	if out, err := exec.CommandContext(t.Context(), "git", "-C", root, "archive", "--output", archive, commit).CombinedOutput(); err != nil {
		t.Fatalf("cannot read the commit %s that test/release/released-commit names: %v: %s"+
			"The API check needs the git history. In a shallow clone, run: git fetch --unshallow", commit, err, out)
	}
	run(t, dir, nil, "tar", "-xf", archive)
	return dir
}

// loadAPI returns the packages in dir that users can import.
func loadAPI(t *testing.T, dir string) *apidiff.Module {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes}, "./...")
	must(t, err)
	if packages.PrintErrors(loaded) > 0 || len(loaded) == 0 {
		t.Fatalf("the library in %s does not compile", dir)
	}
	api := &apidiff.Module{Path: library}
	for _, pkg := range loaded {
		if !slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal") {
			api.Packages = append(api.Packages, pkg.Types)
		}
	}
	return api
}

func compare(released, now *apidiff.Module) (breaks, additions []string) {
	for _, change := range apidiff.ModuleChanges(released, now).Changes {
		if change.Compatible {
			additions = append(additions, change.Message)
		} else {
			breaks = append(breaks, change.Message)
		}
	}
	slices.Sort(breaks)
	slices.Sort(additions)
	return breaks, additions
}

func TestAPIOnlyGrows(t *testing.T) {
	breaks, additions := compare(loadAPI(t, checkOutRelease(t)), loadAPI(t, root))
	if len(additions) > 0 {
		t.Logf("new since the release:\n%s", strings.Join(additions, "\n"))
	}
	if len(breaks) > 0 {
		t.Errorf("these changes break programs that use the release:\n%s", strings.Join(breaks, "\n"))
	}
}

func TestAPIBreaksAreToldFromAdditions(t *testing.T) {
	api := func(name, source string) *apidiff.Module {
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, "p.go", "package "+name+";"+source, 0)
		must(t, err)
		pkg, err := new(types.Config).Check(library+"/"+name, fset, []*ast.File{file}, nil)
		must(t, err)
		return &apidiff.Module{Path: library, Packages: []*types.Package{pkg}}
	}
	const source = "func F(int) {}; type T struct{ A int }"
	for situation, c := range map[string]struct {
		now               *apidiff.Module
		breaks, additions int
	}{
		"a parameter gets a name":         {api("p", "func F(n int) {}; type T struct{ A int }"), 0, 0},
		"a field is added":                {api("p", "func F(int) {}; type T struct{ A, B int }"), 0, 1},
		"a function is removed":           {api("p", "func f(int) {}; type T struct{ A int }"), 1, 0},
		"a signature and a struct change": {api("p", "func F(string) {}; type T struct{}"), 2, 0},
		"the package is renamed":          {api("q", source), 1, 1},
	} {
		if breaks, additions := compare(api("p", source), c.now); len(breaks) != c.breaks || len(additions) != c.additions {
			t.Errorf("%s: got the breaks %q and additions %q", situation, breaks, additions)
		}
	}
}
