package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/snapshot"
)

// These are the keys of an App's Secret.
const secretKey, settingsFile = "secret-key", "settings.py"

// flagTable renders the flags into settings.py, and also tells migrate which flags changed.
var flagTable = render.Table[Flags]{
	render.Flag("REDIRECT_TO_OBJECT_STORAGE", func(f Flags) bool { return f.RedirectToObjectStorage }),
	render.Flag("HIDE_GUARDED_DISTRIBUTIONS", func(f Flags) bool { return f.HideGuardedDistributions }),
}

// ensureSettings writes the App's Secret. The secret key is generated once, and settings.py is
// rendered from it on every reconcile.
func (r *Reconciler) ensureSettings(ctx context.Context, app *App) (secretkit.Result, error) {
	name := app.Spec.DatabaseSecret
	db, err := snapshot.New(r.Live).Read(ctx, app, []snapshot.Ref{
		{Name: name, Key: "host"}, {Name: name, Key: "port", Optional: true}, {Name: name, Key: "database", Optional: true},
		{Name: name, Key: "username"}, {Name: name, Key: "password"},
	}, snapshot.ReadOptions{})
	if err != nil {
		return secretkit.Result{}, fmt.Errorf("spec.databaseSecret: %w", err)
	}
	// Text removes what echo or an editor may add: a byte-order mark and a final line ending.
	database := []render.Setting{
		{Key: "ENGINE", Value: "django.db.backends.postgresql"},
		{Key: "HOST", Value: db[0].Text()},
		{Key: "PORT", Value: cmp.Or(db[1].Text(), "5432")},
		{Key: "NAME", Value: cmp.Or(db[2].Text(), "app")},
		{Key: "USER", Value: db[3].Text()},
		{Key: "PASSWORD", Value: db[4].Text()},
	}
	return r.Ensure(ctx, app, secretkit.Secret{Name: metadata.Name(app.Name + "-settings"), Ownership: app.ownership(), Data: []policy.Entry{
		policy.Once(secretKey, policy.Password(50)),
		policy.Always(settingsFile, policy.From(secretKey, func(key []byte) ([]byte, error) { return renderSettings(app, database, key) })),
	}})
}

func renderSettings(app *App, database []render.Setting, key []byte) ([]byte, error) {
	settings := []render.Setting{
		render.Comment("Written by the operator. Edit the App, not this file."),
		{Key: "SECRET_KEY", Value: key},
		{Key: "DATABASES", Value: []render.Setting{{Key: "default", Value: database}}},
		{Key: "DEBUG", Value: false},
		{Key: "TIME_ZONE", Value: "UTC"},
	}
	protected := []string{"SECRET_KEY"}
	for _, s := range database {
		protected = append(protected, "DATABASES.default."+s.Key)
	}
	// Protect the flags too. A flag set through customSettings would skip its migration.
	for _, s := range flagTable.Settings(app.Spec.Flags) {
		settings = append(settings, s)
		protected = append(protected, s.Key)
	}
	settings, err := render.Override(settings, app.Spec.CustomSettings, protected...)
	if err != nil {
		return nil, fmt.Errorf("spec.customSettings: %w", err)
	}
	return render.Python(settings)
}
