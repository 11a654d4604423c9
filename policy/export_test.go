package policy

import (
	"context"

	"github.com/secretkit/secretkit/internal/decide"
)

// Preview decides as a Writer does for a dry run or for cached data.
func Preview(ctx context.Context, stored Stored, entries []Entry) (Decision, error) {
	return decidePublic(ctx, stored, entries, decide.Request{Preview: true})
}
