package release

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// ownImports returns, for each package of the library's module, those of the module that it
// imports. A package is named by its folder, and the root is secretkit.
func ownImports(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	for line := range strings.Lines(run(t, root, nil, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")) {
		var names []string
		for _, path := range strings.Fields(line) {
			if path == library {
				names = append(names, "secretkit")
			} else if name, ours := strings.CutPrefix(path, library+"/"); ours {
				names = append(names, name)
			}
		}
		imports[names[0]] = names[1:]
	}
	return imports
}

func architecture(t *testing.T) string { return read(t, root, "docs/dev/architecture.md") }

func TestImportsRunDownTheArchitecturesTables(t *testing.T) {
	var listed []string
	page, _, _ := strings.Cut(architecture(t), "\n## Modules")
	for _, cell := range regexp.MustCompile("(?m)^\\| (`.+?`) \\|").FindAllStringSubmatch(page, -1) {
		listed = append(listed, strings.Split(strings.ReplaceAll(cell[1], "`", ""), ", ")...)
	}
	imports := ownImports(t)
	for _, name := range listed {
		if _, exists := imports[name]; !exists {
			t.Errorf("the page lists %s, which is no package", name)
		}
	}
	for name, imported := range imports {
		if !slices.Contains(listed, name) {
			t.Errorf("the page lacks the package %s", name)
		}
		for _, other := range imported {
			if slices.Index(listed, other) < slices.Index(listed, name) {
				t.Errorf("%s imports %s, which is not below it on the page", name, other)
			}
		}
	}
}

func TestPictureOfTheLibraryShowsItsImports(t *testing.T) {
	_, picture, _ := strings.Cut(architecture(t), "flowchart TD\n")
	picture, _, _ = strings.Cut(picture, "```")
	imports, arrows, drawn := ownImports(t), map[string][]string{}, map[string]bool{}
	for line := range strings.Lines(picture) {
		from, to, _ := strings.Cut(strings.TrimSpace(line), " --> ")
		drawn[from] = true
		for other := range strings.SplitSeq(to, " & ") {
			drawn[other] = true
			arrows[from] = append(arrows[from], other)
			if !slices.Contains(imports[from], other) {
				t.Fatalf("the picture has an arrow from %s to %s, which it does not import", from, other)
			}
		}
	}
	var leads func(from, to string) bool
	leads = func(from, to string) bool {
		return from == to || slices.ContainsFunc(arrows[from], func(next string) bool { return leads(next, to) })
	}
	if !drawn["secretkit"] {
		t.Error("the picture lacks the root package")
	}
	for name := range drawn {
		for _, other := range imports[name] {
			if drawn[other] && !leads(name, other) {
				t.Errorf("%s imports %s, and no path of arrows leads there", name, other)
			}
		}
	}
}
