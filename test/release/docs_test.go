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
func readmeProgram(t *testing.T) string { return programIn(t, read(t, root, "README.md")) }

func programIn(t *testing.T, readme string) string {
	for _, block := range goBlock.FindAllStringSubmatch(readme, -1) {
		if strings.HasPrefix(block[1], "package main") {
			return block[1]
		}
	}
	t.Fatal("the README has no program")
	return ""
}

// squeeze makes code comparable, whatever its indentation.
func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// An importer holds packages by their import paths.
type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) {
	if i[path] == nil {
		return nil, errors.New("it is missing, or does not compile")
	}
	return i[path], nil
}

// loadImports returns what the sources import, as the library's module has it today.
func loadImports(t *testing.T, sources ...string) importer {
	var paths []string
	for _, source := range sources {
		file, err := parser.ParseFile(token.NewFileSet(), "", source, parser.ImportsOnly)
		must(t, err)
		for _, spec := range file.Imports {
			paths = append(paths, strings.Trim(spec.Path.Value, `"`))
		}
	}
	loaded, err := packages.Load(&packages.Config{Dir: root, Mode: packages.NeedName | packages.NeedTypes}, paths...)
	must(t, err)
	imports := importer{}
	for _, pkg := range loaded {
		if len(pkg.Errors) == 0 {
			imports[pkg.PkgPath] = pkg.Types
		}
	}
	return imports
}

// check type-checks the sources as one package. It lets only unused names pass.
func (i importer) check(sources ...string) (*types.Package, error) {
	fset := token.NewFileSet()
	var parsed []*ast.File
	for _, source := range sources {
		file, err := parser.ParseFile(fset, "", source, 0)
		if err != nil {
			return nil, err
		}
		parsed = append(parsed, file)
	}
	var errs []error
	config := types.Config{Importer: i, Error: func(err error) {
		if !strings.HasSuffix(err.Error(), "and not used") && !strings.Contains(err.Error(), "declared and not used") {
			errs = append(errs, err)
		}
	}}
	pkg, _ := config.Check("docs", fset, parsed, nil) // Error has them all
	return pkg, errors.Join(errs...)
}

// preludeFile declares what the fragments in the docs take for granted.
const preludeFile = "test/release/testdata/prelude.go"

// withPrelude makes a file of a fragment, which is a list of statements or a test.
func withPrelude(prelude, fragment string) string {
	results := "error"
	if strings.Contains(fragment, ".Result, ") {
		results = "(ctrl.Result, error)"
	}
	if name, rest, _ := strings.Cut(fragment, "("); strings.HasPrefix(name, "func Test") {
		fragment = "_ = func(" + rest
	}
	return fmt.Sprintf("%s\nfunc _() %s {\n%s\npanic(0)\n}", prelude, results, fragment)
}

// Each block of Go in the docs is the README's program, an excerpt of that or of
// a file that other tests compile, or a fragment that is type-checked here.
func TestCodeInTheDocsCompiles(t *testing.T) {
	program, file := readmeProgram(t), filepath.Join(t.TempDir(), "main.go")
	must(t, os.WriteFile(file, []byte(program), 0o644))
	run(t, root, nil, "go", "vet", file)

	compiled := []string{squeeze(program)}
	for path, code := range files(t, ".go") {
		if !strings.Contains(path, "testdata/") {
			compiled = append(compiled, squeeze(code))
		}
	}
	all, prelude := strings.Join(compiled, "\n"), read(t, root, preludeFile)
	imports := loadImports(t, prelude)
	if _, err := imports.check(withPrelude(prelude, `writer.Ensure(ctx, app)`)); err == nil {
		t.Fatal("a call with an argument missing passes")
	}
	for page, text := range files(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			if strings.Contains(all, squeeze(strings.ReplaceAll(block[1], tutorialModule, minimalExample))) {
				continue
			}
			if _, err := imports.check(withPrelude(prelude, block[1])); err != nil {
				t.Errorf("%s: %v, in:\n%s", page, err, block[1])
			}
		}
	}
}

// With default options, a manager that reads or watches one Secret caches all of the cluster's.
func TestSetUpCodeInTheDocsLimitsTheSecretCache(t *testing.T) {
	const limit = "ownership.CacheOptions("
	block := regexp.MustCompile("(?ms)^ *```(?:go|diff)\n(.*?)^ *```")
	comment := regexp.MustCompile(`// .*`)
	buildsManager := regexp.MustCompile(`NewManager\(|manager\.New\(`)
	usesCache := regexp.MustCompile(`NewWriter\(|(Owns|Watches)\(&corev1\.Secret`)
	for page, text := range files(t, ".md") {
		blocks := block.FindAllString(comment.ReplaceAllString(text, ""), -1)
		for _, code := range blocks {
			if buildsManager.MatchString(code) && !strings.Contains(code, limit) {
				t.Errorf("%s: this manager lacks %s):\n%s", page, limit, code)
			}
		}
		if code := strings.Join(blocks, "\n"); usesCache.MatchString(code) && !strings.Contains(code, limit) {
			t.Errorf("%s sets up a controller for Secrets, and does not show %s)", page, limit)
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
