package release

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	const ours = `secretkit(/(metadata|digest|pki.*|passwd|policy|render|ownership|snapshot|outcome|rotation|webhookcert|internal/.*))?$`
	const harness = `secretkit/internal/(harness|apisim)`
	forTests := regexp.MustCompile(harness + `|secretkit/internal/(documents|glob)$`)
	for packages, forbidden := range map[string]string{
		"./policy ./render ./pki/... ./passwd": `k8s\.io`,
		". ./metadata ./digest ./pki/... ./passwd ./policy ./render ./ownership ./snapshot ./outcome ./rotation ./webhookcert": `^testing$|rapid|secrettest|apiextensions-apiserver/pkg/apiserver|cel-go|` + harness,
		". ./policy ./pki":                       `cron|pkcs12|bcrypt`,
		"./metadata ./digest":                    `controller-runtime|secretkit/(policy|render|ownership|snapshot)`,
		"./internal/plan":                        `secretkit/(internal/live|ownership|snapshot)`,
		"./secrettest/...":                       ours,
		"./secrettest/sim ./internal/apisim/...": `secretkit/internal/harness`,
	} {
		pattern := regexp.MustCompile(forbidden)
		for _, dep := range strings.Fields(run(t, root, nil, append([]string{"go", "list", "-deps"}, strings.Fields(packages)...)...)) {
			if packages == "./secrettest/..." && forTests.MatchString(dep) {
				continue
			}
			if pattern.MatchString(dep) {
				t.Errorf("%s links %s", packages, dep)
			}
		}
	}
}

func TestRootModuleBringsNoPeerOrParser(t *testing.T) {
	unwanted := regexp.MustCompile(`(?m)^replace|hashicorp|fluxcd|kustomize|godotenv|ini\.v1|docker|toml`)
	if found := unwanted.FindAllString(files(t, "go.mod")["go.mod"], -1); found != nil {
		t.Errorf("go.mod has %q", found)
	}
}

func TestRootPackageLinksOnlyTheModulesOfControllerRuntime(t *testing.T) {
	modules := func(pkg string) []string {
		return strings.Fields(run(t, root, nil, "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", pkg))
	}
	theirs := modules("sigs.k8s.io/controller-runtime")
	for _, module := range modules(".") {
		if !slices.Contains(theirs, module) {
			t.Errorf("the root package links %s", module)
		}
	}
}
