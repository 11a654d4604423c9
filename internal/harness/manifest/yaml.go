package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "sigs.k8s.io/json"
)

// parseYAML uses the YAML parser to split the documents. apimachinery's reader splits
// them by line, and can lose a last line that exactly fills its buffer.
func parseYAML(data []byte) ([]document, error) {
	var documents []document
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for number := 1; ; number++ {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d: bad YAML: %s", number, syntaxProblem(err))
		}
		root := node.Content[0]
		if err := prepare(root); err != nil {
			return nil, err
		}
		value, ok := jsonValue(root)
		if !ok {
			return nil, fmt.Errorf("line %d: bad YAML: the document has an alias or a merge that cannot be resolved", root.Line)
		}
		if value != nil {
			documents = append(documents, document{value, root.Line})
		}
	}
}

// syntaxProblem returns the parser's message. It replaces the message for an unknown
// anchor, the only one that quotes the input, because the input may be a password
// that starts with *.
func syntaxProblem(err error) string {
	if strings.Contains(err.Error(), "unknown anchor") {
		return "an alias has no anchor; put a value that starts with * in quotes"
	}
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(problem, "cannot start any token") {
		return problem + "; indent with spaces, not tabs, and put a value that starts with @, % or ` in quotes"
	}
	return problem
}

// jsonValue converts a node to JSON types. It returns no error, because the decoders'
// errors quote values.
func jsonValue(node *yaml.Node) (value any, ok bool) {
	var decoded any
	if node.Decode(&decoded) != nil {
		return nil, false
	}
	data, err := json.Marshal(decoded)
	ok = err == nil && kjson.UnmarshalCaseSensitivePreserveInts(data, &value) == nil
	return value, ok
}

// prepare makes a node decode as it would in kubectl. It returns an error for
// anything that decoding would drop.
func prepare(node *yaml.Node) error {
	for _, child := range node.Content {
		if err := prepare(child); err != nil {
			return err
		}
	}
	switch node.Kind {
	case yaml.ScalarNode:
		return prepareScalar(node)
	case yaml.MappingNode:
		return prepareKeys(node)
	default:
		return nil
	}
}

// kubectl reads YAML 1.1, which has more ways to write a boolean.
var (
	trueWords  = strings.Fields("y Y yes Yes YES on On ON")
	falseWords = strings.Fields("n N no No NO off Off OFF")
)

func prepareScalar(node *yaml.Node) error {
	plain := node.Style == 0
	switch {
	case !slices.Contains(scalarTags, node.ShortTag()):
		return fmt.Errorf("line %d: bad YAML: unknown tag; put a value that starts with ! in quotes", node.Line)
	case plain && node.Anchor != "" && node.Value == "":
		return fmt.Errorf("line %d: bad YAML: an anchor has no value; put a value that starts with & in quotes", node.Line)
	case node.ShortTag() == "!!timestamp":
		node.Tag = "!!str"
	case plain && slices.Contains(trueWords, node.Value):
		node.Tag = "!!bool"
		node.Value = "true"
	case plain && slices.Contains(falseWords, node.Value):
		node.Tag = "!!bool"
		node.Value = "false"
	}
	if node.ShortTag() == "!!str" || node.ShortTag() == "!!merge" {
		return nil
	}
	if _, ok := jsonValue(node); !ok {
		return fmt.Errorf("line %d: bad YAML: the value does not fit its tag, or JSON cannot hold it; put it in quotes", node.Line)
	}
	return nil
}

var scalarTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!binary", "!!timestamp", "!!merge"}

// prepareKeys turns the keys of a mapping into strings, and rejects duplicates.
func prepareKeys(mapping *yaml.Node) error {
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := *mapping.Content[i]
		line := key.Line
		if key.Kind == yaml.AliasNode {
			key = *key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: bad YAML: a key is not a string; fill in a template, or put a value that starts with { in quotes", line)
		}
		if first, ok := lines[key.Value]; ok {
			// Do not quote other keys: they may be lines of a value that lost its
			// indentation.
			if slices.Contains([]string{"apiVersion", "kind", "metadata"}, key.Value) {
				return fmt.Errorf("line %d: duplicate key %s, first on line %d; put --- between two objects", line, key.Value, first)
			}
			return fmt.Errorf("line %d: duplicate key, first on line %d; remove one", line, first)
		}
		lines[key.Value] = line
		if key.ShortTag() != "!!merge" {
			key.Tag = "!!str"
		}
		mapping.Content[i] = &key
	}
	return nil
}
