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

// readIDs reads an ignore file. It accepts UTF-8, and UTF-16 with a byte order mark.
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

// splitEntries splits a line at commas. A comma between braces is part of the ID.
var splitEntries = regexp.MustCompile(`(\{[^}]*\}|[^,])+`).FindAllString

// parseIDs parses finding IDs. They may be written as a report prints them, as quoted
// entries of Subject.Ignore, or as a YAML list.
func parseIDs(text string) (ids []string, _ error) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		for _, entry := range splitEntries(line, -1) {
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
