package rotation_test

import (
	"encoding/json"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/secretkit/secretkit/rotation"
)

func TestStatusIsUnchangedOnceItHasBeenStored(t *testing.T) {
	w := newWorld(t)
	w.now = w.now.Add(123456789)
	w.publish()
	type resourceStatus struct{ Password rotation.Status }
	var written, read resourceStatus
	same(t, "changed at first", true, w.reconcile(closed).Record(&written.Password))
	text, err := json.Marshal(written)
	must(t, err)
	must(t, json.Unmarshal(text, &read))

	w.now = w.now.Add(123456789)
	status := w.reconcile(closed)
	same(t, "changed later", false, status.Record(&read.Password))
	same(t, "equal to apimachinery", true, equality.Semantic.DeepEqual(read, resourceStatus{status}))
	same(t, "a copy shares its times", false, status.DeepCopy().Since == status.Since)
}
