package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func parseJSON(text []byte) ([]any, error) {
	var documents []any
	input := &separatorLimiter{rest: text}
	decoder := json.NewDecoder(input)
	for values := 0; values <= maxValues; input.separators = 0 {
		var raw json.RawMessage
		var document any
		var syntax *json.SyntaxError
		switch err := decoder.Decode(&raw); {
		case input.exceeded():
			return nil, errSeparators
		case errors.Is(err, io.EOF):
			return documents, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errors.New("holds truncated JSON")
		case errors.As(err, &syntax):
			return nil, fmt.Errorf("holds bad JSON near byte %d", syntax.Offset)
		// Unlike encoding/json, this keeps integers as int64, as Unstructured expects.
		case err != nil || utiljson.Unmarshal(raw, &document) != nil:
			return nil, fmt.Errorf("holds bad JSON in document %d", len(documents)+1)
		}
		documents = append(documents, document)
		values += countValues(document)
	}
	return nil, errValues
}

func countValues(value any) int {
	n := 1
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			n += countValues(item)
		}
	case map[string]any:
		for _, member := range value {
			n += 1 + countValues(member)
		}
	}
	return n
}
