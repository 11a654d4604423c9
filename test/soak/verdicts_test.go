package soak

import (
	"maps"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCheckerFindsEachFault(t *testing.T) {
	owner := func(redirect bool) *app {
		a := &app{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "uid"}}
		a.Spec.RedirectToObjectStorage = redirect
		a.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}}
		return a
	}
	owned := map[string]string{"secretkit/owner-uid": "uid"}
	secret := func(password, settings string) *corev1.Secret {
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "a-settings", Labels: owned},
			Data:       map[string][]byte{"secret-key": []byte(password), "settings.py": []byte(settings)},
		}
	}
	stamp := func(j *checker, s *corev1.Secret) {
		for _, name := range []string{"api", "content", "worker"} {
			d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: owned}}
			d.Spec.Template.Annotations = map[string]string{"checksum/settings": stampFor(s)}
			d.Spec.Template.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: s.Name}}}}
			j.see(d, false)
		}
	}
	write := func(j *checker, s *corev1.Secret) { j.see(s, false); stamp(j, s) }
	first, redirecting := secret("p", "A\nB\n"), secret("p", "REDIRECT_TO_OBJECT_STORAGE = True\n")

	for name, c := range map[string]struct {
		steps func(*checker)
		want  []string
	}{
		"an edit that is followed":    {func(j *checker) { j.see(owner(true), false); write(j, redirecting) }, nil},
		"a clean removal":             {func(j *checker) { j.see(owner(false), true); j.see(first, true) }, nil},
		"a new password":              {func(j *checker) { j.see(secret("q", "A\nB\n"), false); j.see(first, false) }, []string{changedPassword}},
		"deleted and put back":        {func(j *checker) { j.see(first, true); j.see(first, false) }, []string{lostSecret}},
		"left behind":                 {func(j *checker) { j.see(owner(false), true) }, []string{orphan}},
		"stamped before it is stored": {func(j *checker) { j.see(owner(true), false); stamp(j, redirecting); j.see(redirecting, false) }, []string{falseStamp}},
		"lines in another order": {func(j *checker) {
			j.see(owner(true), false)
			j.see(owner(false), false)
			write(j, secret("p", "B\nA\n"))
		}, []string{needlessRollout}},
		"new content with no edit":     {func(j *checker) { write(j, secret("p", "C\n")) }, []string{needlessRollout}},
		"an edit that is not followed": {func(j *checker) { j.see(owner(true), false) }, []string{outOfDate}},
		"an edit that reaches no pods": {func(j *checker) { j.see(owner(true), false); j.see(redirecting, false) }, []string{outOfDate}},
	} {
		j := newChecker()
		j.see(owner(false), false)
		write(j, first)
		c.steps(j)
		maps.Copy(j.found, j.pending())
		if got := slices.Sorted(maps.Keys(j.found)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
