package soak

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The faults that a checker finds.
const (
	changedPassword = "changed passwords"
	lostSecret      = "lost Secrets"
	orphan          = "orphans"
	falseStamp      = "stamps of content that was never stored"
	needlessRollout = "rollouts without a change"
	outOfDate       = "owners left out of date"
	lateWrite       = "writes once settled"
)

// app has what the checker needs of both examples' resources.
type app struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		RedirectToObjectStorage bool
		Username                string
	}
	Status struct{ Conditions []metav1.Condition }
}

// A checker sees every version of every owner, Secret and Deployment, in the order
// in which they were stored. It uses none of the library.
type checker struct {
	owners      map[types.UID]*app
	secrets     map[string]*corev1.Secret
	deployments map[string]*appsv1.Deployment

	passwords map[types.UID]string
	contents  map[string]string // by the Secret's name and a stamp
	causes    map[string]int    // for a rollout, by the owner's name
	rollouts  map[string]int    // by the Deployment's name
	versions  int
	found     map[string][]string
}

func newChecker() *checker {
	return &checker{
		owners: map[types.UID]*app{}, secrets: map[string]*corev1.Secret{}, deployments: map[string]*appsv1.Deployment{},
		passwords: map[types.UID]string{}, contents: map[string]string{}, causes: map[string]int{}, rollouts: map[string]int{},
		found: map[string][]string{},
	}
}

func (j *checker) find(fault, name string) { j.found[fault] = append(j.found[fault], name) }

// see takes a new version, or the last one of an object that was deleted.
func (j *checker) see(obj metav1.Object, deleted bool) {
	j.versions++
	switch obj := obj.(type) {
	case *app:
		old := j.owners[obj.UID]
		if old == nil || old.Spec.RedirectToObjectStorage != obj.Spec.RedirectToObjectStorage {
			j.causes[obj.Name]++
		}
		if j.owners[obj.UID] = obj; deleted || obj.DeletionTimestamp != nil {
			delete(j.owners, obj.UID)
		}
	case *corev1.Secret:
		j.seeSecret(obj, deleted)
	case *appsv1.Deployment:
		j.seeDeployment(obj, deleted)
	}
}

func ownerOf(obj metav1.Object) types.UID {
	if ref := metav1.GetControllerOf(obj); ref != nil {
		return ref.UID
	}
	return types.UID(obj.GetLabels()["secretkit/owner-uid"])
}

func (j *checker) seeSecret(s *corev1.Secret, deleted bool) {
	owner, password := ownerOf(s), string(s.Data["secret-key"])+string(s.Data["token"])
	if owner == "" {
		return // the user's
	}
	if deleted {
		if delete(j.secrets, s.Name); j.owners[owner] != nil {
			j.find(lostSecret, s.Name)
		}
		return
	}
	if old, ok := j.passwords[owner]; ok && old != password {
		j.find(changedPassword, s.Name)
	}
	j.secrets[s.Name], j.passwords[owner] = s, password
	// The order of the lines means nothing to the application.
	j.contents[s.Name+stampFor(s)] = strings.Join(slices.Sorted(strings.Lines(string(s.Data["settings.py"]))), "")
}

// stampFor follows docs/reference/stored-format.md, or for a Secret with no record the
// plain controller's checksum.
func stampFor(s *corev1.Secret) string {
	var record struct{ Salt []byte }
	if json.Unmarshal([]byte(s.Annotations["secretkit/record"]), &record) != nil {
		return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, s.Labels, s.Data)))
	}
	h := hmac.New(sha256.New, record.Salt)
	for _, part := range [][]byte{[]byte("settings.py"), s.Data["settings.py"]} {
		h.Write(append(binary.BigEndian.AppendUint64(nil, uint64(len(part))), part...))
	}
	return fmt.Sprintf("sha256:%x", h.Sum(nil))
}

// stampOn returns the name of the mounted Secret, and the stamp.
func stampOn(d *appsv1.Deployment) (secret, stamp string) {
	t := d.Spec.Template
	return t.Spec.Volumes[0].Secret.SecretName, t.Annotations["secretkit/digest.settings"] + t.Annotations["checksum/settings"]
}

func (j *checker) seeDeployment(d *appsv1.Deployment, deleted bool) {
	old := j.deployments[d.Name]
	if j.deployments[d.Name] = d; deleted {
		delete(j.deployments, d.Name)
		return
	}
	secret, stamp := stampOn(d)
	content, stored := j.contents[secret+stamp]
	if !stored {
		j.find(falseStamp, d.Name)
	}
	if old == nil || equality.Semantic.DeepEqual(old.Spec.Template, d.Spec.Template) {
		return
	}
	j.rollouts[d.Name]++
	_, oldStamp := stampOn(old)
	// The first cause made the Deployment.
	if content == j.contents[secret+oldStamp] || j.rollouts[d.Name] >= j.causes[strings.TrimSuffix(secret, "-settings")] {
		j.find(needlessRollout, d.Name)
	}
}

// pending returns the faults that time can still put right.
func (j *checker) pending() map[string][]string {
	faults := map[string][]string{}
	add := func(fault, name string) { faults[fault] = append(faults[fault], name) }
	secrets, stamped := map[types.UID]*corev1.Secret{}, map[types.UID]int{}
	for _, s := range j.secrets {
		if secrets[ownerOf(s)] = s; j.owners[ownerOf(s)] == nil {
			add(orphan, s.Name)
		}
	}
	for _, d := range j.deployments {
		if _, stamp := stampOn(d); secrets[ownerOf(d)] != nil && stamp == stampFor(secrets[ownerOf(d)]) {
			stamped[ownerOf(d)]++
		}
	}
	for uid, a := range j.owners {
		s, ready := secrets[uid], meta.FindStatusCondition(a.Status.Conditions, "Ready")
		switch {
		case s == nil:
			add(lostSecret, a.Name)
		case ready == nil || ready.Status != metav1.ConditionTrue || ready.ObservedGeneration != a.Generation,
			string(s.Data["username"]) != a.Spec.Username,
			strings.Contains(string(s.Data["settings.py"]), "REDIRECT_TO_OBJECT_STORAGE = True") != a.Spec.RedirectToObjectStorage,
			a.Spec.Username == "" && stamped[uid] != 3:
			add(outOfDate, a.Name)
		}
	}
	return faults
}
