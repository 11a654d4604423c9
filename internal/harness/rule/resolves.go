package rule

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// danglingReferences finds a pod or a status that refers to a Secret or a key that does not exist.
var danglingReferences = &Check{
	Trials: []schedule.Op{schedule.Rename, schedule.Upgrade}, When: isUndisturbed, Final: true, Find: findDangling,
	Advice: "The name or the key is spelled in two places, or the reference stays when the Secret is switched off. Take both from one function. " +
		"If users make this Secret, add it to " + option.Manifests + ".",
	Exemptions: []Exemption{
		notFinished,
		{Name: "optional", Reason: "The reference is optional."},
		{Name: "users-secret", Reason: "An owner names the Secret, and the manifests do not have it."},
		{Name: "ordered", Reason: "Another object names the Secret, as a Certificate or a Job that makes it does, or the operator leaves all of it empty for another controller to fill."},
		{Name: "job-has-run", Reason: "A Job refers to a Secret that has been deleted since."},
	},
}

func runsPods(id state.ID) bool { return id.IsWorkload() || id.Kind == "Pod" || id.Kind == "CronJob" }

func findDangling(c *Case) (found []Finding) {
	t, objects := c.Trace, made(c.Trace)
	for _, obj := range t.Final {
		var refs []trace.Reference
		switch {
		case runsPods(obj.ID) && objects.Has(obj.ID):
			refs = slices.Concat(trace.References(obj), filesInUse(t, obj))
		case slices.Contains(t.Owners, obj.ID):
			refs = namedInStatus(t, obj)
		}
		for _, ref := range refs {
			secret := t.World().Objects[ref.Secret]
			missing := slices.IndexFunc(ref.Keys, func(key string) bool {
				text, ok := secret["data."+key]
				return !ok || text == "" && guess.PEMKey(key) && !strings.Contains(ref.Field, ".secret") // No program can use such a file.
			})
			f := c.finding(t, state.Path{ID: obj.ID, Field: ref.Field}, fmt.Sprintf("%s refers to %s, which does not exist", obj.ID, ref.Secret))
			f.Place.Field = c.namePattern(ref.Secret.Name)
			switch {
			case secret != nil && missing < 0:
				continue
			case ref.Optional:
				f.excuse = "optional"
			case c.namesAbsent(ref.Secret):
				f.excuse = "users-secret"
			case isOrdered(objects, obj.ID, ref.Secret) && !objects.Has(ref.Secret), isPlaceholder(objects.Get(ref.Secret)):
				f.excuse = "ordered"
			case secret == nil && obj.Kind == "Job" && c.existed(ref.Secret):
				f.excuse = "job-has-run"
			}
			if secret != nil {
				f.Place.Field += "/" + c.keyPattern(ref.Keys[missing])
				f.What = fmt.Sprintf("%s needs the key %q, which is missing or empty in %s", obj.ID, ref.Keys[missing], ref.Secret)
			}
			found = append(found, f)
		}
	}
	return found
}

// existed reports whether an object has been stored at some time in the run.
func (c *Case) existed(id state.ID) bool {
	return slices.ContainsFunc(c.Trace.Entries, func(e trace.Entry) bool { w, _ := e.Fact.(trace.Write); return w.ID == id })
}

// namesAbsent reports whether a field of an owner is the name of a Secret that never existed.
func (c *Case) namesAbsent(secret state.ID) bool {
	return !c.existed(secret) && slices.ContainsFunc(c.written(), func(owner state.Object) bool {
		return slices.ContainsFunc(fieldsOf(owner), func(p state.Path) bool { return owner.Fields[p.Field] == secret.Name })
	})
}

// isPlaceholder reports whether a Secret exists, and has no value that is not empty.
func isPlaceholder(secret state.Object) bool {
	for _, text := range secret.Data() {
		if text != "" {
			return false
		}
	}
	return secret.Fields != nil
}

// isOrdered reports whether the operator may have asked another controller or a Job for a Secret.
func isOrdered(objects state.State, user, secret state.ID) bool {
	return slices.ContainsFunc(objects, func(obj state.Object) bool {
		asks := slices.ContainsFunc(fieldsOf(obj), func(p state.Path) bool {
			isUse := slices.ContainsFunc(trace.References(obj), func(ref trace.Reference) bool { return ref.Field == p.Field })
			isRequest := obj.Group != "" || obj.Kind == "Job" || obj.Kind == "Role" || obj.Kind == "Ingress" || strings.HasPrefix(p.Field, "annotations.")
			return isRequest && obj.Kind != "Secret" && strings.Contains(asWords(obj.Fields[p.Field]), asWords(secret.Name)) && !isUse
		})
		return obj.ID != user && (asks || obj.Group != "" && obj.Name == secret.Name)
	})
}

var (
	volumeMount = regexp.MustCompile(`^(.*ontainers\[\d+\])\.volumeMounts\[\d+\]\.mountPath$`)
	volumeName  = regexp.MustCompile(`^(.*volumes\[\d+\])\.name$`)
	commandLine = regexp.MustCompile(`\.(args\[\d+\]|command\[\d+\]|env\[\d+\]\.value)$`).MatchString
	// filePath matches a line that ends with the path of a file, and is no comment.
	filePath = regexp.MustCompile(`(?m)^(?:[^#;\n]*[=:\s"'])?(/[-./\w]*\w)["',;]*\s*$`)
	// mayBeAbsent matches a script, or settings that allow for a missing file.
	mayBeAbsent = regexp.MustCompile(`^#!|\b(if|test) |(?i)optional|if.?exists`).MatchString
)

// filesInUse returns a reference for each file in the volume of a whole Secret whose path is in a
// container's arguments, its variables or the files that it mounts.
func filesInUse(t *trace.Trace, obj state.Object) (all []trace.Reference) {
	volumes, mounts := map[string]string{}, map[string]map[string]string{} // the field of each volume, by name, and by container and path
	for field, value := range obj.Fields {
		if match := volumeName.FindStringSubmatch(field); match != nil {
			volumes[value] = match[1]
		}
	}
	for field, value := range obj.Fields {
		if match := volumeMount.FindStringSubmatch(field); match != nil {
			if mounts[match[1]] == nil {
				mounts[match[1]] = map[string]string{}
			}
			mounts[match[1]][path.Clean(value)] = volumes[obj.Fields[strings.TrimSuffix(field, "mountPath")+"name"]]
		}
	}
	for _, container := range slices.Sorted(maps.Keys(mounts)) {
		for _, text := range readBy(t, obj, container, slices.Sorted(maps.Values(mounts[container]))) {
			for _, file := range filePath.FindAllStringSubmatch(text, -1) {
				volume := mounts[container][path.Dir(file[1])]
				secret := state.ID{Kind: "Secret", Namespace: obj.Namespace, Name: obj.Fields[volume+".secret.secretName"]}
				if secret.Name != "" && obj.Fields[volume+".secret.items[0].key"] == "" && mounts[container][file[1]] == "" && !mayBeAbsent(text) {
					all = append(all, trace.Reference{Secret: secret, Field: container, Keys: []string{path.Base(file[1])}, Optional: obj.Fields[volume+".secret.optional"] == "true"})
				}
			}
		}
	}
	return all
}

// readBy returns a container's arguments and variables, and the files in some of its pod's volumes.
func readBy(t *trace.Trace, obj state.Object, container string, volumes []string) (texts []string) {
	for _, p := range fieldsOf(obj) {
		if strings.HasPrefix(p.Field, container) && commandLine(p.Field) {
			texts = append(texts, obj.Fields[p.Field])
		}
	}
	for _, volume := range volumes {
		for _, id := range []state.ID{{Kind: "Secret", Name: obj.Fields[volume+".secret.secretName"]}, {Kind: "ConfigMap", Name: obj.Fields[volume+".configMap.name"]}} {
			id.Namespace = obj.Namespace
			files := t.Final.Get(id)
			for _, p := range fieldsOf(files) {
				if p.InData() {
					texts = append(texts, files.Fields[p.Field])
				}
			}
		}
	}
	return texts
}

// namedInStatus returns the Secrets that an owner's status names. They may be in any namespace.
func namedInStatus(t *trace.Trace, owner state.Object) (all []trace.Reference) {
	for _, p := range fieldsOf(owner) {
		name := owner.Fields[p.Field]
		if p.InStatus() && guess.NamesSecret(p.Field) && objectName(name) && !guess.PlainWord(name) && !hasName(t.World().Objects, name) && !t.Final.Has(state.ID{Kind: state.Outside}) {
			all = append(all, trace.Reference{Secret: state.ID{Kind: "Secret", Namespace: owner.Namespace, Name: name}, Field: p.Field})
		}
	}
	return all
}

var objectName = regexp.MustCompile(`^[a-z][-.a-z0-9]*$`).MatchString
