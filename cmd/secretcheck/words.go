package main

import "strings"

// inFlags rewrites a message from the harness so that it names secretcheck's flags
// instead of the fields of secrettest.Subject.
var inFlags = strings.NewReplacer(
	"Subject.Manifests has no custom resource, and Subject.Owner is nil", "the manifests have no custom resource",
	", and Subject.Scheme lacks it", "",
	"Subject.Manifests or Subject.Objects", "the manifests",
	"Give it a fake in Subject.Setup", "Point it at a fake on loopback",
	"move it to Subject.Objects", "accept the finding",
	"the manager that Subject.Setup was given", "the command",
	"picked by Subject.Retained", "named by --retained, or made with no resource",
	"say so in Subject.Retained", "name it in --retained. If it goes after a grace period, accept the finding",
	"put secrettest.SecondOwner into Subject.Never", "pass --never second-owner",
	"put secrettest.DeleteSource into Subject.Never", "pass --never delete-source",
	"put secrettest.Restore into Subject.Never", "pass --never restore",
	"secrettest.RollOut in Subject.Never", "--never roll-out",
	"put secrettest.Notices into Subject.Skip", "pass --skip notices",
	"; a relative path starts in the test's own folder", "",
	"Subject.Manifests", "the manifests",
	"Subject.Retained", "--retained",
	"Subject.Stable", "--stable",
	"Subject.Public", "--public",
).Replace
