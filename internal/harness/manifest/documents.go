package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kjson "sigs.k8s.io/json"
)

// document is one value of a file, in the types that Unstructured holds.
type document struct {
	value any
	line  int
}

// readDocuments returns the documents of a file that are not empty.
func readDocuments(file string) ([]document, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, err
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d: the text is not UTF-8; save the file as UTF-8", i+1)
		}
	}
	// The YAML parser rejects some valid JSON, such as escaped surrogate pairs.
	if strings.EqualFold(filepath.Ext(file), ".json") || json.Valid(data) {
		return parseJSON(data)
	}
	return parseYAML(data)
}

// quotedCharacter matches the part of a JSON syntax error that quotes the input.
var quotedCharacter = regexp.MustCompile(` '(\\.|[^'])+'`)

func parseJSON(data []byte) ([]document, error) {
	lineAt := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	var documents []document
	decoder := json.NewDecoder(bytes.NewReader(data))
	for {
		var raw json.RawMessage
		var syntax *json.SyntaxError
		switch err := decoder.Decode(&raw); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case errors.As(err, &syntax):
			return nil, fmt.Errorf("line %d: bad JSON: %s", lineAt(syntax.Offset), quotedCharacter.ReplaceAllString(syntax.Error(), ""))
		case err != nil:
			return nil, fmt.Errorf("line %d: bad JSON: the file ends inside a value", lineAt(int64(len(data))))
		}
		doc := document{line: lineAt(decoder.InputOffset() - int64(len(raw)))}
		duplicates, err := kjson.UnmarshalStrict(raw, &doc.value)
		if err != nil {
			return nil, fmt.Errorf("line %d: bad JSON: the document has a number that is out of range", doc.line)
		}
		if len(duplicates) > 0 {
			return nil, fmt.Errorf("line %d: bad JSON: %w", doc.line, duplicates[0])
		}
		if doc.value != nil {
			documents = append(documents, doc)
		}
	}
}
