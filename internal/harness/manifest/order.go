package manifest

import (
	"cmp"
	"slices"
)

// editSort groups edits that test the same kind of behaviour. The sorts alternate, and
// the value of each is its first turn in a round.
type editSort int

const (
	sortBoolean  editSort = 0
	sortMetadata editSort = 1
	sortRemoval  editSort = 2
	sortEnum     editSort = 4
	sortEntry    editSort = 5
	sortItem     editSort = 7
	sortValue    editSort = 8

	turnsPerRound = 9
)

// tier ranks edits by how likely they are to find a bug. All edits of one tier come
// before those of the next.
type tier int

const (
	tierSecret tier = iota // what would be tierMain, if it were not near a Secret
	tierMain
	tierMinor
	tierEmbedded
)

// candidate is an edit and the information used to rank it.
type candidate struct {
	Edit
	queue
	name string
	// rank orders the edits of a queue. It is their depth at first.
	rank int
}

type queue struct {
	tier tier
	sort editSort
}

// inOrder puts the shallow fields of each queue first. Each field name gets one edit
// before any gets a second, so a long enum or a widely used type does not displace other
// edits.
func inOrder(all []candidate) []Edit {
	byRank := func() {
		slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.rank, b.rank)) })
	}
	byRank()
	type field struct {
		queue
		name string
	}
	repeats := map[field]int{}
	for i, c := range all {
		all[i].rank = repeats[field{c.queue, c.name}]
		repeats[field{c.queue, c.name}]++
	}
	byRank()
	turns := map[queue]int{}
	for i, c := range all {
		all[i].rank = int(c.sort) + turns[c.queue]
		// Booleans get three turns, because one often enables a whole Secret or workload.
		if c.sort == sortBoolean {
			turns[c.queue] += turnsPerRound / 3
		} else {
			turns[c.queue] += turnsPerRound
		}
	}
	byRank()
	edits := make([]Edit, len(all))
	for i, c := range all {
		edits[i] = c.Edit
	}
	return edits
}
