package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func readIDs(path string) ([]string, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return nil, err
	}
	return parseIDs(string(data))
}

// A comma between braces belongs to the ID.
var entries = regexp.MustCompile(`(\{[^}]*\}|[^,])+`).FindAllString

// parseIDs takes IDs as a report prints them, as Subject.Ignore has them, or as a list in YAML.
func parseIDs(text string) (ids []string, _ error) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		for _, entry := range entries(line, -1) {
			id := strings.Trim(strings.TrimPrefix(strings.TrimLeft(entry, " \t-"), "ID:"), " \t\r\n\"'")
			if id == "" {
				continue
			}
			if name, _, _ := strings.Cut(id, ":"); !strings.Contains(name, "*") && !slices.Contains(ruleNames(), name) {
				return nil, fmt.Errorf("%q is no ID: one begins with a rule, as in stable:Secret/<owner>-app:data.password", id)
			}
			ids = append(ids, id)
		}
	}
	return ids, nil
}
