package report_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/internal/harness/report"
)

func TestNoValuePassesForTheNameOfASetting(t *testing.T) {
	for name, c := range map[string][3]string{
		"one line becomes a file": {"value", "Pw7kQ2mZ:x", "a=1\nb=2\n"},
		"an edited source":        {"value", "hunter22", "Pw7kQ2mZ=#\n!"},
		"a file of user:password": {"tokens", "a:1\nb:2\n", "Pw7kQ2mZ:admin\nb:2\n"},
	} {
		if got := report.Finding(finding(c[0], c[1], c[2], 0, 0)); strings.Contains(got, "Pw7kQ2mZ") {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestValuesAreMaskedInsideOtherText(t *testing.T) {
	const password = "Pw7kQ2mZ\"x"
	for name, c := range map[string][2]string{
		"quoted twice, as a logger does with an error": {fmt.Sprintf("%q", fmt.Sprintf("bad login %q", password)), "Pw7kQ2mZ"},
		"basic auth": {base64.StdEncoding.EncodeToString([]byte("user:" + password)), base64.StdEncoding.EncodeToString([]byte(password[1:7]))},
	} {
		f := finding("password", "old-value", password, 0, 0)
		f.What = c[0]
		if got := report.Finding(f); strings.Contains(got, c[1]) {
			t.Errorf("%s:\n%s", name, got)
		}
	}
	f := finding("settings.ini", "old-value", "user = app\npassword = Pw7kQ2mZ\n", 0, 0)
	f.What = "it keeps failing without faults: cannot parse the line: password = Pw7kQ2mZ"
	if got := report.Finding(f); strings.Contains(got, "Pw7kQ2mZ") {
		t.Errorf("one line of a file:\n%s", got)
	}
}

func TestAnErrorShowsNeitherAShortPasswordNorAWordOfALongOne(t *testing.T) {
	for password, err := range map[string]string{
		"Zq8h7":            "login failed for db://u:Zq8h7@db",
		"Zq8hunter2Xv91/k": `invalid port ":Zq8hunter2Xv91" after host`,
	} {
		f := finding("password", "old-value", password, 0, 0)
		f.What = err
		if got := report.Finding(f); strings.Contains(got, "Zq8h") {
			t.Errorf("%s:\n%s", password, got)
		}
	}
}
