package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// kubectl splits documents by line before it parses them. It therefore accepts a comment right
// after "---", and the byte-order mark of a concatenated file. kubectlFixups rewrites both so
// that the YAML parser accepts them too.
var kubectlFixups = strings.NewReplacer("\n---#", "\n--- #", "\n\ufeff", "\n")

var yamlLine = regexp.MustCompile(`^yaml: line (\d+):`)

// parseYAML decodes the documents in text. It must return the same values as kubectl, because
// users store digests of them.
func parseYAML(text []byte) ([]any, error) {
	var documents []any
	// kubectl terminates the last line, so a block scalar there ends in a line break.
	lines := "\n" + strings.TrimSuffix(string(text), "\n") + "\n"
	input := &separatorLimiter{rest: []byte(kubectlFixups.Replace(lines)[1:])}
	decoder := yaml.NewDecoder(input)
	left := budget{values: maxValues, bytes: 4*len(text) + 1<<20}
	for ; ; input.separators = 0 {
		var node yaml.Node
		switch err := decoder.Decode(&node); {
		case input.exceeded():
			return nil, errSeparators
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			if line := yamlLine.FindStringSubmatch(err.Error()); line != nil {
				return nil, fmt.Errorf("holds bad YAML near line %s", line[1])
			}
			return nil, errors.New("holds bad YAML")
		}
		root := node.Content[0]
		if err := left.spend(root, 0); err != nil {
			return nil, err
		}
		if line := secondManifest(root); line > 0 {
			return nil, fmt.Errorf("has a second apiVersion or kind in one document, on line %d; put --- between manifests", line)
		}
		document, ok := convertNode(root)
		if !ok {
			return nil, fmt.Errorf("holds bad YAML in document %d", len(documents)+1)
		}
		documents = append(documents, document)
	}
}

// A budget is how many more values and bytes the content may decode to.
type budget struct{ values, bytes int }

// spend subtracts the size of a node, with its aliases expanded, from the budget.
func (b *budget) spend(node *yaml.Node, depth int) error {
	if node.Alias == nil {
		b.values--
	}
	b.bytes -= 1 + len(node.Value)
	switch {
	case b.bytes < 0 || depth > maxDepth:
		return errExpands
	case b.values < 0:
		return errValues
	case node.Alias != nil:
		return b.spend(node.Alias, depth+1)
	}
	for _, child := range node.Content {
		if err := b.spend(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// secondManifest returns the line on which a document repeats apiVersion or kind, or zero. A
// repeat means that two files were concatenated without "---".
func secondManifest(root *yaml.Node) int {
	seen := map[string]bool{}
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if key := root.Content[i]; key.Value == "apiVersion" || key.Value == "kind" {
			if seen[key.Value] {
				return key.Line
			}
			seen[key.Value] = true
		}
	}
	return 0
}

// convertNode converts a node to the types that Unstructured holds. It reports failure as a
// bool, because the parser's errors quote the content.
func convertNode(node *yaml.Node) (_ any, ok bool) {
	switch node.Kind {
	case yaml.AliasNode:
		return convertNode(node.Alias)
	case yaml.MappingNode:
		members := make(map[string]any, len(node.Content)/2)
		return members, addMembers(members, node)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			if items[i], ok = convertNode(item); !ok {
				return nil, false
			}
		}
		return items, true
	}
	value, ok := scalarValue(node)
	switch typed := value.(type) {
	case nil, bool:
		return value, ok
	case int:
		return int64(typed), ok
	case string:
		if node.Tag != "!!binary" {
			return value, ok
		}
	}
	// kubectl converts through JSON, which turns 1.0 into an integer and rejects infinity.
	var converted any
	data, err := json.Marshal(value)
	ok = ok && err == nil && utiljson.Unmarshal(data, &converted) == nil
	return converted, ok
}

// addMembers adds the entries of mapping to members. A later key replaces an earlier key,
// including one that was merged with "<<".
func addMembers(members map[string]any, mapping *yaml.Node) (ok bool) {
	mapping = unaliased(mapping)
	if mapping.Kind != yaml.MappingNode {
		return false
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		switch {
		case key.Tag != "!!merge" || key.Value != "<<":
			var name string
			if name, ok = keyText(unaliased(key)); ok {
				members[name], ok = convertNode(value)
			}
		case value.Kind == yaml.SequenceNode: // In a list of merges, the first mapping wins.
			ok = true
			for j := len(value.Content) - 1; ok && j >= 0; j-- {
				ok = addMembers(members, value.Content[j])
			}
		default:
			ok = addMembers(members, value)
		}
		if !ok {
			return false
		}
	}
	return true
}

func unaliased(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}

var specialFloats = strings.NewReplacer("+Inf", ".inf", "-Inf", "-.inf", "NaN", ".nan")

func keyText(key *yaml.Node) (string, bool) {
	if key.Kind != yaml.ScalarNode {
		return "", false
	}
	value, ok := scalarValue(key)
	switch value := value.(type) {
	case string:
		return string([]rune(value)), ok // !!binary can hold invalid UTF-8.
	case bool, int, int64:
		return fmt.Sprint(value), ok
	case float64:
		return specialFloats.Replace(strconv.FormatFloat(value, 'g', -1, 32)), ok
	}
	return "", false
}

// scalarValue decodes a scalar by the rules of YAML 1.1, which has more words for booleans. A
// timestamp is returned as text.
func scalarValue(scalar *yaml.Node) (value any, ok bool) {
	if scalar.Style == 0 || scalar.Tag == "!!bool" {
		switch scalar.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, true
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, true
		}
	}
	if scalar.Tag == "!!str" {
		return scalar.Value, true
	}
	err := scalar.Decode(&value)
	if scalar.Tag == "!!timestamp" {
		value = scalar.Value
	}
	return value, err == nil
}
