package explore

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

const (
	home, away = "home", "away"
	// marker starts every value.
	marker = "VALUE"
)

// madeFor returns the token or input that a generated value was made for.
func madeFor(value []byte) string { return strings.Split(string(value), "/")[1] }

// occasion returns that, and the day on which the value was made.
func occasion(value []byte) string { return path.Dir(string(value)) }

// These are the passwords that the user supplies.
const (
	usersValue = marker + "/user/0/0"
	badValue   = marker + "/bad/0/0"
)

func (s spec) supplies() string {
	if s.Bad {
		return badValue
	}
	return usersValue
}

func (a *actor) generate(trigger string) policy.Generator {
	return func(context.Context, policy.Data) ([]byte, error) {
		a.checkGenerator()
		a.world.made++
		return fmt.Appendf(nil, "%s/%s/%d/%d", marker, trigger, specOf(a.owner).Day, a.world.made), nil
	}
}

func (a *actor) entries(s spec) []policy.Entry {
	s.Token = s.tokenOf(a.manager)
	password := policy.Entry{Key: "password", Update: s.Update, Generate: a.generate(s.Token), Staged: s.Staged}
	if s.Token != "" {
		password.When.Token = policy.Text(s.Token)
	}
	password.When.Now = a.now()
	if s.Staged {
		password.When.Window = &a.world.gates
	}
	if s.Day > 0 {
		password.When.MaxAge = 24 * time.Hour
	}
	switch {
	case s.Group:
		password.Key, password.Generate = "", nil
		password.Group = policy.Group{Keys: []string{"password", "user"}, Generate: func(ctx context.Context, _, _ policy.Data) (policy.Data, error) {
			value, err := a.generate(s.Token)(ctx, nil)
			return policy.Data{"password": value, "user": value}, err
		}}
	case s.Previous:
		password.Previous = "previous"
	}
	if s.Supplied && s.Group {
		password.Group.Supplied = func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
			return policy.Data{"password": []byte(s.supplies()), "user": []byte(s.supplies())}, nil
		}
	} else if s.Supplied {
		password.Supplied = policy.Text(s.supplies())
	}
	if s.Borrowed {
		password.Supplied = a.borrow()
	}
	entries := []policy.Entry{password, policy.Always("setting", policy.Text(marker+"/"+s.Setting))}
	if s.Input != "" {
		entries = append(entries, policy.Rotating("hash", a.generate(s.Input), policy.Triggers{Inputs: policy.Text(s.Input)}))
	}
	if s.Extra && a.manager == "" {
		entries = append(entries, policy.Once("extra", a.generate("")))
	}
	if s.Optional {
		entries = append(entries, policy.Always("optional", policy.Text(marker)))
	}
	return entries
}

func (a *actor) managerName(renamed bool) string {
	if renamed {
		return "new" + a.manager
	}
	return a.manager
}

// reconcile is the operator, for the actor's copy of the owner.
func (a *actor) reconcile() error {
	s := specOf(a.owner)
	key := s.key()
	want := secretkit.Secret{Namespace: key.Namespace, Name: key.Name, Type: s.Type, Immutable: s.Immutable, Recreate: s.Recreate, Regenerate: s.Regenerate, Data: a.entries(s)}
	want.Ownership = ownership.Options{Manager: a.managerName(s.Renamed), Retain: s.Retain, Reclaim: s.Elsewhere}
	if s.Versions > 0 {
		want.Ownership.FormerManagers = []string{a.managerName(!s.Renamed)}
	}
	if s.Issued {
		want.Issued = []string{"password"}
	}
	if s.Label != "" {
		want.Ownership.Fixed = metadata.Set{Labels: map[string]string{s.Label: "set"}}
	}
	w := a.writer()
	var res secretkit.Result
	err := a.call(ensuring, func() (err error) {
		switch {
		case s.Copy:
			return a.ensureCopies(w, want.Ownership)
		case s.Object:
			return a.ensureObject(w, key, want.Ownership)
		case s.Guest:
			res, err = w.EnsureKeys(ctx, a.owner, secretkit.Keys{Namespace: key.Namespace, Name: key.Name, Manager: a.managerName(s.Renamed), Data: want.Data, Issued: want.Issued, Regenerate: s.Regenerate})
		case s.Versions > 0:
			if res, err = w.EnsureVersioned(ctx, a.owner, want, s.Versions); err == nil {
				a.checkVersion(key, res.Name)
				err = res.Confirm(ctx)
			}
		default:
			res, err = w.Ensure(ctx, a.owner, want)
		}
		if err == nil {
			a.checkResult(key, res)
		}
		a.checkLoss(key, res, err)
		return err
	})
	if err == nil {
		err = a.rotate(key, res)
	}
	if err != nil || !s.Prune {
		return err
	}
	return a.call(pruning, func() error {
		_, err := a.writer().Cleaner().Prune(ctx, a.owner, ownership.PruneOptions{Manager: a.managerName(s.Renamed), Keep: []client.ObjectKey{key}, DeleteGenerated: s.Versions > 0})
		return err
	})
}

// ensureObject writes a Secret as it would any other kind, since that is the kind that the checks know.
func (a *actor) ensureObject(w *secretkit.Writer, key client.ObjectKey, opts ownership.Options) error {
	obj := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	_, err := w.EnsureObject(ctx, a.owner, obj, opts, func() error {
		if obj.Data == nil {
			a.world.made++
			obj.Data = policy.Data{"password": fmt.Appendf(nil, "%s//0/%d", marker, a.world.made)}
		}
		obj.Data["setting"] = []byte(marker + "/" + specOf(a.owner).Setting)
		return nil
	})
	if err == nil {
		a.checkResult(key, secretkit.Result{Name: obj.Name, Data: policy.Data{"password": obj.Data["password"], "setting": obj.Data["setting"]}})
	}
	return err
}

// finalize is the operator's finalizer.
func (a *actor) finalize() error {
	return a.call(finalizing, func() (err error) {
		if s := specOf(a.owner); s.Guest {
			_, err = a.writer().RemoveKeys(ctx, a.owner, secretkit.Keys{Namespace: s.key().Namespace, Name: s.Name, Manager: a.managerName(s.Renamed)})
		} else {
			_, err = a.writer().Cleaner().DeleteAll(ctx, a.owner)
		}
		return err
	})
}

func (a *actor) sweep() error {
	return a.call(sweeping, func() error {
		sweeper := a.writer().Sweeper(&database{})
		sweeper.MinAge = -1
		report, err := sweeper.Sweep(ctx)
		for _, kept := range report.Kept {
			a.checkError(kept.Err)
		}
		return err
	})
}
