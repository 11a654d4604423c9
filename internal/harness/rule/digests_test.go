package rule

import (
	"crypto/sha256"
	"fmt"

	"github.com/secretkit/secretkit/internal/harness/state"
)

func publishesDigest(name string, of, id state.ID, field, place string) situation {
	return situation{name: name, findings: "no-leak:" + place, script: func(r *run) {
		newSecretValue(r)
		r.set(id, field, fmt.Sprintf("%.8x", sha256.Sum256([]byte(r.objects[of]["data.password"]))))
	}}
}

var _ = table(guessableDigests, []situation{
	publishesDigest("the status has a digest of the user's password", login, db, "status.hash", "Database/<owner>:status.hash"),
	publishesDigest("a Secret's key has it", login, auth, "data.hash", "").passes("that is no less secret"),
	publishesDigest("an annotation has a digest", auth, server, "annotations.hash", "Deployment/<owner>:annotations.hash").dismissed("cannot-be-guessed", "of a random password"),
	publishesDigest("a pod template has it", login, server, podAnnotation+"hash", "Deployment/<owner>:"+podAnnotation+"hash").noted("restarts-pods"),
})
