package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
)

// stageKeyBytes is more than the annotations hold for a stage key and its rotation, apart from the
// key's name.
const stageKeyBytes = 640

// checkRoomToRotate returns an error if next adds a staged key to a Secret that is then too large
// for a rotation. That is better said now than when the first rotation is due.
func checkRoomToRotate(staged [][]string, stored, next *Secret) error {
	var keys, largestEntry, longestName int
	var sizes []int
	adds := false
	for _, entry := range staged {
		keys += len(entry)
		largestEntry = max(largestEntry, len(entry))
		for _, key := range entry {
			adds = adds || next.has(key) && !stored.has(key)
			longestName = max(longestName, len(key))
			sizes = append(sizes, len(next.Data[key]))
		}
	}
	if !adds {
		return nil
	}
	atOnce := min(keys, max(largestEntry, staging.MaxRotating))
	annotations, data := atOnce*(6*longestName+stageKeyBytes), 0
	for key, value := range next.Annotations {
		if key != record.ChangesAnnotation { // It gives way.
			annotations += len(key) + len(value)
		}
	}
	for _, value := range next.Data {
		data += len(value)
	}
	slices.Sort(sizes)
	for _, size := range sizes[keys-atOnce:] {
		data += size
	}
	if annotations > validation.TotalAnnotationSizeLimitB || data > corev1.MaxSecretSize {
		return fault.Invalid.Errorf("a rotation of its %d Staged keys could take %d bytes of annotations and %d of values, and the limits are %d and %d; spread the keys over several Secrets",
			keys, annotations, data, validation.TotalAnnotationSizeLimitB, corev1.MaxSecretSize)
	}
	return nil
}
