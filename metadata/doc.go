// Package metadata chooses, merges, applies and prunes labels and annotations.
//
// [Inherit] selects labels and annotations of an owner, [Merge] combines them with the user's
// and the operator's, and [Apply] sets the result on an object. Apply records its keys in an
// annotation, so that it can remove them later and leave other keys alone. An upgraded object
// therefore gets the same metadata as a new one.
//
// ownership.SetInheritedDataAndOwnership does all three in one call.
package metadata
