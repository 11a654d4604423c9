package release

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// The tutorial's files are those of examples/minimal, under another module path.
const (
	tutorialModule = "example.com/app-operator"
	minimalExample = library + "/examples/minimal"
)

var goBlock = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")

// readmeProgram returns the README's one block that is a whole file.
func readmeProgram(t *testing.T) string {
	for _, block := range goBlock.FindAllStringSubmatch(files(t, "README.md")["README.md"], -1) {
		if strings.HasPrefix(block[1], "package main") {
			return block[1]
		}
	}
	t.Fatal("the README has no program")
	return ""
}

type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) { return i[path], nil }

// fragmentChecker returns a function that type-checks statements or a test against the
// prelude. It lets only unused names pass.
func fragmentChecker(t *testing.T) func(fragment string) error {
	prelude, err := os.ReadFile("testdata/prelude.go")
	must(t, err)
	var paths []string
	for _, m := range regexp.MustCompile(`(?m)"(.+)"$`).FindAllSubmatch(prelude, -1) {
		paths = append(paths, string(m[1]))
	}
	loaded, err := packages.Load(&packages.Config{Dir: root, Mode: packages.NeedName | packages.NeedTypes}, paths...)
	must(t, err)
	imports := importer{}
	for _, pkg := range loaded {
		imports[pkg.PkgPath] = pkg.Types
	}
	return func(fragment string) error {
		results := "error"
		if strings.Contains(fragment, ".Result, ") {
			results = "(ctrl.Result, error)"
		}
		if name, rest, _ := strings.Cut(fragment, "("); strings.HasPrefix(name, "func Test") {
			fragment = "_ = func(" + rest
		}
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, "", fmt.Sprintf("%s\nfunc _() %s {\n%s\npanic(0)\n}", prelude, results, fragment), 0)
		if err != nil {
			return err
		}
		var errs []error
		config := types.Config{Importer: imports, Error: func(err error) {
			if !strings.HasSuffix(err.Error(), "and not used") && !strings.Contains(err.Error(), "declared and not used") {
				errs = append(errs, err)
			}
		}}
		_, _ = config.Check("docs", fset, []*ast.File{file}, nil) // Error has them all
		return errors.Join(errs...)
	}
}

// Each block of Go in the docs is the README's program, an excerpt of that or of
// a file that other tests compile, or a fragment that is type-checked here.
func TestCodeInTheDocsCompiles(t *testing.T) {
	program, file := readmeProgram(t), filepath.Join(t.TempDir(), "main.go")
	must(t, os.WriteFile(file, []byte(program), 0o644))
	run(t, root, nil, "go", "vet", file)

	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	compiled := []string{squeeze(program)}
	for path, code := range files(t, ".go") {
		if !strings.Contains(path, "testdata/") {
			compiled = append(compiled, squeeze(code))
		}
	}
	all, check := strings.Join(compiled, "\n"), fragmentChecker(t)
	if check(`writer.Ensure(ctx, app)`) == nil {
		t.Fatal("a call with an argument missing passes")
	}
	for page, text := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			if strings.Contains(all, squeeze(strings.ReplaceAll(block[1], tutorialModule, minimalExample))) {
				continue
			}
			if err := check(block[1]); err != nil {
				t.Errorf("%s: %v, in:\n%s", page, err, block[1])
			}
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	link, fenced := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	pages := files(t, ".md")
	for page, text := range pages {
		for _, m := range link.FindAllStringSubmatch(fenced.ReplaceAllString(text, ""), -1) {
			target := page
			if m[1] != "" {
				target = path.Join(path.Dir(page), m[1])
			}
			_, err := os.Stat(filepath.Join(root, target))
			found := m[2] == ""
			for _, h := range heading.FindAllStringSubmatch(pages[target], -1) {
				found = found || m[2] == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
			}
			if err != nil || !found {
				t.Errorf("%s: the link %s leads nowhere", page, m[0][1:])
			}
		}
	}
	for page := range pages {
		if strings.HasPrefix(page, "docs/") && !strings.Contains(pages["README.md"], "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
}
