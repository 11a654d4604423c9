//go:build api

package release

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
)

// upgradeSteps has the old and the new text of each edit that the changelog's section
// Unreleased tells a user of the released docs to make. Empty it after a release.
var upgradeSteps = strings.NewReplacer()

// tutorialAPI is the one package of their own that readers of the docs import.
const tutorialAPI = "examples/minimal/api/v1"

// A releasedBlock is a Go block of the released docs.
type releasedBlock struct {
	page, code string
	// sources are the files of a package that has the block.
	sources []string
}

// A block's surroundings come from the release too, so no edit of today's docs,
// prelude or examples can hide a break.
func TestAPIStillCompilesEveryBlockOfTheReleasedDocs(t *testing.T) {
	release := checkOut(t, latestRelease(t))
	code := filesIn(t, release, ".go")
	for name := range code {
		code[name] = upgradeSteps.Replace(code[name])
	}
	blocks := releasedBlocks(t, filesIn(t, release, ".md"), code)
	if len(blocks) == 0 {
		t.Fatal("the released docs have no Go block")
	}

	api := packageIn(code, tutorialAPI)
	all := slices.Clone(api)
	for _, block := range blocks {
		all = append(all, block.sources...)
	}
	imports := loadImports(t, all...)
	pkg, err := imports.check(api...)
	must(t, err)
	imports[path.Join(library, tutorialAPI)] = pkg

	for _, block := range blocks {
		if _, err := imports.check(block.sources...); err != nil {
			t.Errorf("%s of the release: %v, in:\n%s"+
				"Undo the break, or give the step to take in CHANGELOG.md and in upgradeSteps.", block.page, err, block.code)
		}
	}
	t.Logf("checked %d blocks", len(blocks))
}

// releasedBlocks gives each block of the pages the code that it takes for granted.
func releasedBlocks(t *testing.T, pages, code map[string]string) (blocks []releasedBlock) {
	// A block is an excerpt of one of these files, or else a fragment that needs the prelude.
	quoted := map[string]string{"README.md": upgradeSteps.Replace(programIn(t, pages["README.md"]))}
	for name, source := range code {
		if strings.HasPrefix(name, "examples/minimal/") {
			quoted[name] = source
		} else if path.Base(name) == "migrate_test.go" {
			quoted[name] = withoutTests(t, source)
		}
	}
	names := slices.Sorted(maps.Keys(quoted))
	for _, page := range slices.Sorted(maps.Keys(pages)) {
		for _, m := range goBlock.FindAllStringSubmatch(pages[page], -1) {
			block := upgradeSteps.Replace(strings.ReplaceAll(m[1], tutorialModule, minimalExample))
			i := slices.IndexFunc(names, func(name string) bool { return strings.Contains(squeeze(quoted[name]), squeeze(block)) })
			var sources []string
			switch {
			case i < 0:
				sources = []string{withPrelude(code[preludeFile], block)}
			case !strings.HasPrefix(names[i], "examples/"):
				sources = []string{quoted[names[i]]}
			case strings.HasSuffix(names[i], "_test.go"):
				sources = append(packageIn(code, path.Dir(names[i])), quoted[names[i]])
			default:
				sources = packageIn(code, path.Dir(names[i]))
			}
			blocks = append(blocks, releasedBlock{page, block, sources})
		}
	}
	return blocks
}

// packageIn returns the files in a folder, without its tests.
func packageIn(code map[string]string, dir string) (sources []string) {
	for _, name := range slices.Sorted(maps.Keys(code)) {
		if path.Dir(name) == dir && !strings.HasSuffix(name, "_test.go") {
			sources = append(sources, code[name])
		}
	}
	return sources
}

// withoutTests cuts the test functions out of a file, since they need the helpers in other files.
func withoutTests(t *testing.T, source string) string {
	file, err := parser.ParseFile(token.NewFileSet(), "", source, 0)
	must(t, err)
	for _, decl := range slices.Backward(file.Decls) {
		if f, ok := decl.(*ast.FuncDecl); ok && strings.HasPrefix(f.Name.Name, "Test") {
			source = source[:f.Pos()-file.FileStart] + source[f.End()-file.FileStart:]
		}
	}
	return source
}
