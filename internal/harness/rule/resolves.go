package rule

import (
	"fmt"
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
		{Name: "ordered", Reason: "Another object names the Secret, as a Certificate or a Job that makes it does."},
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
			refs = slices.Concat(trace.References(obj), filesInUse(obj))
		case slices.Contains(t.Owners, obj.ID):
			refs = namedInStatus(t, obj)
		}
		for _, ref := range refs {
			secret := t.World().Objects[ref.Secret]
			missing := slices.IndexFunc(ref.Keys, func(key string) bool { _, ok := secret["data."+key]; return !ok })
			f := c.finding(t, state.Path{ID: obj.ID, Field: ref.Field}, fmt.Sprintf("%s refers to %s, which does not exist", obj.ID, ref.Secret))
			f.Place.Field = c.namePattern(ref.Secret.Name)
			switch {
			case secret != nil && missing < 0:
				continue
			case ref.Optional:
				f.excuse = "optional"
			case c.namesAbsent(ref.Secret):
				f.excuse = "users-secret"
			case isOrdered(objects, obj.ID, ref.Secret) && !objects.Has(ref.Secret):
				f.excuse = "ordered"
			case secret == nil && obj.Kind == "Job" && c.existed(ref.Secret):
				f.excuse = "job-has-run"
			}
			if secret != nil {
				f.Place.Field += "/" + c.keyPattern(ref.Keys[missing])
				f.What = fmt.Sprintf("%s needs the key %q, which %s does not have", obj.ID, ref.Keys[missing], ref.Secret)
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
	commandLine = regexp.MustCompile(`^(.*ontainers\[\d+\])\.(args\[\d+\]|command\[\d+\]|env\[\d+\]\.value)$`)
	volumeOf    = regexp.MustCompile(`^(.*volumes\[\d+\])\.secret\.secretName$`)
	filePath    = regexp.MustCompile(`^(?:--?[-.\w]+=)?(/[-./\w]+\.\w+)$`)
)

// filesInUse returns a reference for each argument or variable that is the path of a file in
// the volume of a whole Secret.
func filesInUse(obj state.Object) (all []trace.Reference) {
	for _, ref := range trace.References(obj) {
		volume := volumeOf.FindStringSubmatch(ref.Field)
		for _, p := range fieldsOf(obj) {
			container, file := commandLine.FindStringSubmatch(p.Field), filePath.FindStringSubmatch(obj.Fields[p.Field])
			if volume == nil || len(ref.Keys) > 0 || !ref.Mounted || container == nil || file == nil {
				continue
			}
			mounted := map[string]string{} // the volume at each path
			for i := 0; obj.Fields[fmt.Sprintf("%s.volumeMounts[%d].name", container[1], i)] != ""; i++ {
				mount := fmt.Sprintf("%s.volumeMounts[%d]", container[1], i)
				mounted[path.Clean(obj.Fields[mount+".mountPath"])] = obj.Fields[mount+".name"]
			}
			if mounted[path.Dir(file[1])] == obj.Fields[volume[1]+".name"] && mounted[file[1]] == "" {
				all = append(all, trace.Reference{Secret: ref.Secret, Field: p.Field, Keys: []string{path.Base(file[1])}, Optional: ref.Optional})
			}
		}
	}
	return all
}

// namedInStatus returns the Secrets that an owner's status names. They may be in any namespace.
func namedInStatus(t *trace.Trace, owner state.Object) (all []trace.Reference) {
	for _, p := range fieldsOf(owner) {
		name := owner.Fields[p.Field]
		if p.InStatus() && guess.NamesSecret(p.Field) && objectName(name) && !hasSecretNamed(t, name) && !t.Final.Has(state.ID{Kind: state.Outside}) {
			all = append(all, trace.Reference{Secret: state.ID{Kind: "Secret", Namespace: owner.Namespace, Name: name}, Field: p.Field})
		}
	}
	return all
}

var objectName = regexp.MustCompile(`^[a-z][-.a-z0-9]*$`).MatchString

func hasSecretNamed(t *trace.Trace, name string) bool {
	for id := range t.World().Objects {
		if id.Kind == "Secret" && id.Name == name {
			return true
		}
	}
	return false
}

// ignoredNames finds a field of a sample that names a Secret, and has no effect.
var ignoredNames = &Check{
	When: isSample, Final: true, Find: findIgnoredNames,
	Advice: "The field is never read, or is not passed on, so the operator uses a name or a value of its own.",
	Exemptions: []Exemption{
		notFinished,
		{Name: "switched-off", Reason: "A field beside the name, or above it, switches the feature off."},
		{Name: "looked-up-in-a-cache", Reason: "A binary may have looked for the Secret in its cache, which cannot be seen."},
	},
}

func findIgnoredNames(c *Case) (found []Finding) {
	t := c.Trace
	outputs := slices.DeleteFunc(slices.Clone(t.Final), func(obj state.Object) bool { return slices.Contains(t.Owners, obj.ID) })
	for _, owner := range c.written() {
		for _, p := range fieldsOf(owner) {
			name := owner.Fields[p.Field]
			if !strings.HasPrefix(p.Field, "spec.") || !guess.NamesSecret(p.Field) || !objectName(name) || t.Asked[name] || mentions(name, outputs...) {
				continue
			}
			if slices.ContainsFunc(outputs, func(obj state.Object) bool {
				return strings.Contains(obj.Name, name) || strings.Contains(allText(obj), "/"+name)
			}) || wasRead(t, name) {
				continue
			}
			f := c.finding(t, p, fmt.Sprintf("%s of %s names the Secret %q, and the operator neither reads it, makes it nor refers to it", p.Field, p.ID, name))
			switch {
			case isSwitchedOff(owner, p.Field):
				f.excuse = "switched-off"
			case !c.Can.Has(schedule.SeeReconciles):
				f.excuse = "looked-up-in-a-cache"
			}
			found = append(found, f)
		}
	}
	return found
}

func wasRead(t *trace.Trace, name string) bool {
	for id := range t.Read {
		if id.Name == name {
			return true
		}
	}
	return false
}

func isSwitchedOff(owner state.Object, field string) bool {
	for ; strings.Contains(field, "."); field = field[:strings.LastIndex(field, ".")] {
		if owner.Fields[field+".enabled"] == "false" || owner.Fields[field+".disabled"] == "true" {
			return true
		}
	}
	return false
}

// renamedSecrets finds an operator that works only with the names that the sample happens to have.
var renamedSecrets = &Check{
	Trials: []schedule.Op{schedule.Rename}, When: having(schedule.Rename), Final: true, Find: findFixedNames,
	Advice: "A name or a key is written into the code, or is taken from another field that has the same value in the sample. " +
		"If the Secret has to have that name, use " + option.Never("rename-secret") + ".",
}

func findFixedNames(c *Case) []Finding {
	st, t, before := c.step(schedule.Rename), c.Trace, c.run(c.Plan.With())
	edit := changed(c.Plan.Owners[st.Owner], st.Object)
	i := slices.IndexFunc(edit, func(d state.Difference) bool { return !guess.NamesKey(d.Field) })
	if i < 0 {
		return nil
	}
	name, problem := edit[i], problemOf(t, before)
	old := state.ID{Kind: "Secret", Namespace: name.Namespace, Name: name.A}
	switch {
	case problem != "":
	case len(st.Sources) == 0 && made(before).Has(old) && !hasSecretNamed(t, name.B):
		problem = "it makes no Secret of that name"
	case len(st.Sources) > 0 && len(c.reached(before, old)) > 0 && len(c.reached(t, state.IDOf(st.Sources[0]))) == 0:
		problem = "the password no longer reaches " + c.reached(before, old)[0].ID.String()
	default:
		return nil
	}
	return []Finding{c.finding(t, name.Path, fmt.Sprintf("if the Secret that %s names is renamed, %s", name.Field, problem))}
}
