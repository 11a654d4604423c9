package manifest

import (
	"cmp"
	"slices"
)

// editSort groups edits that test the same kind of behaviour.
type editSort int

const (
	sortBoolean editSort = iota
	sortMetadata
	sortRemoval
	sortEnum
	sortEntry
	sortItem
	sortCount
)

// turns is the order in which the sorts of edit alternate. Booleans appear three
// times, because a boolean often enables or disables a whole Secret or workload.
var turns = []editSort{sortBoolean, sortMetadata, sortRemoval, sortBoolean, sortEnum, sortEntry, sortBoolean, sortItem}

// tier ranks edits by how likely they are to find a bug. All edits of one tier come
// before those of the next.
type tier int

const (
	tierMain tier = iota
	tierMinor
	tierEmbedded
	tierCount
)

// candidate is an edit and the information used to rank it.
type candidate struct {
	Edit
	sort  editSort
	tier  tier
	name  string
	depth int
	// repeat counts the higher-ranked edits of this sort to fields with the same
	// name.
	repeat int
}

func inOrder(candidates []candidate) []Edit {
	var queues [tierCount][sortCount][]candidate
	for _, c := range candidates {
		queues[c.tier][c.sort] = append(queues[c.tier][c.sort], c)
	}
	edits := make([]Edit, 0, len(candidates))
	for _, sorts := range queues {
		end := len(edits)
		for _, queue := range sorts {
			rank(queue)
			end += len(queue)
		}
		for turn := 0; len(edits) < end; turn++ {
			if s := turns[turn%len(turns)]; len(sorts[s]) > 0 {
				edits = append(edits, sorts[s][0].Edit)
				sorts[s] = sorts[s][1:]
			}
		}
	}
	return edits
}

// rank sorts shallow fields first. Each field name gets one edit before any gets a
// second, so a long enum or a widely used type does not displace other edits.
func rank(queue []candidate) {
	slices.SortStableFunc(queue, func(a, b candidate) int { return cmp.Compare(a.depth, b.depth) })
	seen := map[string]int{}
	for i := range queue {
		queue[i].repeat = seen[queue[i].name]
		seen[queue[i].name]++
	}
	slices.SortStableFunc(queue, func(a, b candidate) int { return cmp.Compare(a.repeat, b.repeat) })
}
