package rule

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/secretkit/secretkit/internal/harness/option"
)

var update = flag.Bool("update", false, "rewrite the tables of exemptions in the docs")

const tableHeader = "| Exemption | Note | Reason |\n|---|---|---|\n"

var docsTable = regexp.MustCompile(regexp.QuoteMeta(tableHeader) + `(\|.*\n)*`)

func TestTheDocsListEachExemption(t *testing.T) {
	const path = "../../../docs/reference/rules.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	exemptions := map[string][]Exemption{"Notes": Notes}
	for _, r := range allRules()[:len(Table)] {
		exemptions[string(r.Name)] = nil
		for _, check := range r.Checks {
			exemptions[string(r.Name)] = append(exemptions[string(r.Name)], check.Exemptions...)
		}
	}

	sections := strings.Split(string(page), "\n### ")
	for i, section := range sections {
		heading, _, _ := strings.Cut(section, "\n")
		list, known := exemptions[heading]
		if known != docsTable.MatchString(section) {
			t.Errorf("the section of each rule, and no other, needs a table that starts with %q; see %q", tableHeader, heading)
		}
		sections[i] = docsTable.ReplaceAllLiteralString(section, markdown(list))
		delete(exemptions, heading)
	}
	for heading := range exemptions {
		t.Errorf("rules.md lacks the section \"### %s\"", heading)
	}

	want := strings.Join(sections, "\n### ")
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if d := gocmp.Diff(strings.Split(string(page), "\n"), strings.Split(want, "\n")); d != "" {
		t.Errorf("rules.md is out of date; run go test ./internal/harness/rule -update (-docs +code):\n%s", d)
	}
}

// markdown lists an exemption once, even if several checks have it.
func markdown(exemptions []Exemption) string {
	text := tableHeader
	for _, x := range exemptions {
		if row := fmt.Sprintf("| `%s` | %s | %s |\n", x.Name, either(x.Note, "yes", "no"), option.Spell(x.Reason, asField)); !strings.Contains(text, row) {
			text += row
		}
	}
	return text
}

func asField(name, value string) string {
	camel := func(words string) string {
		return regexp.MustCompile(`(^|-)[a-z]`).ReplaceAllStringFunc(words, func(s string) string { return strings.ToUpper(s[len(s)-1:]) })
	}
	return either(value == "", "", "`"+camel(value)+"` in ") + "`Subject." + camel(name) + "`"
}
