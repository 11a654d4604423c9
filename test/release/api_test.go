//go:build api

package release

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

func latestRelease(t *testing.T) string { return strings.TrimSpace(read(t, "released-commit")) }

// checkOut returns a folder that holds a commit's files, which the caller must not change.
// The path is always the same, since the build cache is keyed by folder.
func checkOut(t *testing.T, commit string) string {
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "secretkit", "releases", commit)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	archive := filepath.Join(t.TempDir(), "release.tar")
	if out, err := exec.CommandContext(t.Context(), "git", "-C", root, "archive", "--output", archive, commit).CombinedOutput(); err != nil {
		t.Fatalf("cannot read the released commit %s: %v: %s"+
			"This check needs the git history. In a shallow clone, run: git fetch --unshallow", commit, err, out)
	}
	must(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	unpacked, err := os.MkdirTemp(filepath.Dir(dir), "unpacking-")
	must(t, err)
	defer os.RemoveAll(unpacked)
	run(t, unpacked, nil, "tar", "-xf", archive)
	if err := os.Rename(unpacked, dir); !errors.Is(err, fs.ErrExist) { // Another run may have been faster.
		must(t, err)
	}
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

// brokenName returns what one of apidiff's messages is about, as a reader would write it:
// Writer.Ensure, pki.CA.Now, or pki for a whole package.
func brokenName(message string) string {
	subject := message[:strings.IndexAny(message, ",:")]
	return strings.NewReplacer("(*", "", ")", "").Replace(path.Base(subject))
}

// unannounced returns the names of the breaks that the changelog's section Unreleased lacks.
func unannounced(breaks []string, changelog string) (names []string) {
	_, section, _ := strings.Cut(changelog, "\n## Unreleased\n")
	section, _, _ = strings.Cut("\n"+section, "\n## ")
	section = strings.ReplaceAll(section, "`secretkit.", "`")
	for _, message := range breaks {
		if name := brokenName(message); !strings.Contains(section, "`"+name+"`") {
			names = append(names, name)
		}
	}
	return names
}

func TestAPIBreaksOnlyWhereTheChangelogSaysSo(t *testing.T) {
	breaks, additions := compare(loadAPI(t, checkOut(t, latestRelease(t))), loadAPI(t, root))
	if len(additions) > 0 {
		t.Logf("new since the release:\n%s", strings.Join(additions, "\n"))
	}
	if len(breaks) > 0 {
		t.Logf("these changes break programs that use the release:\n%s", strings.Join(breaks, "\n"))
	}
	for _, name := range unannounced(breaks, read(t, root, "CHANGELOG.md")) {
		t.Errorf("undo the break of `%s`, or name it so under \"Unreleased\" in CHANGELOG.md, with the step to take", name)
	}
}

func TestAPICheckRefusesABreakThatTheChangelogDoesNotName(t *testing.T) {
	// api returns a library with the same source in each folder.
	api := func(source string, folders ...string) *apidiff.Module {
		module := &apidiff.Module{Path: library}
		for _, folder := range folders {
			fset, importPath := token.NewFileSet(), path.Join(library, folder)
			file, err := parser.ParseFile(fset, "p.go", "package "+path.Base(importPath)+";"+source, 0)
			must(t, err)
			pkg, err := new(types.Config).Check(importPath, fset, []*ast.File{file}, nil)
			must(t, err)
			module.Packages = append(module.Packages, pkg)
		}
		return module
	}
	const source = "func F(int) {}; type T struct{ A int }; func (*T) M() {}"
	edited := func(from, to string) *apidiff.Module { return api(strings.Replace(source, from, to, 1), ".", "a/p") }
	for situation, c := range map[string]struct {
		now                  *apidiff.Module
		unreleased, released string
		refused              []string
	}{
		"a parameter gets a name":       {now: edited("F(int)", "F(n int)")},
		"a field is added":              {now: edited("A int", "A, B int")},
		"a function is removed":         {now: edited("F(", "f("), refused: []string{"p.F", "F"}},
		"a field changes its type":      {now: edited("A int", "A string"), refused: []string{"p.T.A", "T.A"}},
		"a method is removed":           {now: edited("M(", "m("), refused: []string{"T.M", "p.T.M"}},
		"a package is moved":            {now: api(source, ".", "q"), refused: []string{"p"}},
		"a removed package is named":    {now: api(source, "."), unreleased: "`p` is gone."},
		"each break is named":           {now: edited("M(", "m("), unreleased: "### API\n\n`secretkit.T.M` and `p.T.M` are gone."},
		"one of two breaks is named":    {now: edited("F(", "f("), unreleased: "`p.F` is gone.", refused: []string{"F"}},
		"only similar names are there":  {now: edited("M(", "m("), unreleased: "`T`, `T.More`, `p.T` and T.M", refused: []string{"T.M", "p.T.M"}},
		"an earlier release names them": {now: edited("F(", "f("), released: "`F` and `p.F` changed.", refused: []string{"p.F", "F"}},
	} {
		breaks, _ := compare(api(source, ".", "a/p"), c.now)
		changelog := "# Changelog\n\n## Unreleased\n" + c.unreleased + "\n## 1234567\n\n" + c.released
		if got := unannounced(breaks, changelog); !slices.Equal(got, c.refused) {
			t.Errorf("%s: refused %q, want %q; the breaks are %q", situation, got, c.refused, breaks)
		}
	}
}
