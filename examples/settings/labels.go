package main

import (
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
)

const (
	operatorName   = "settings-operator"
	managedByLabel = "app.kubernetes.io/managed-by"
	appLabel       = "settings.example.com/app"
	componentLabel = "settings.example.com/component"
)

// passedDown picks the App's own labels that count as spec.inheritedMetadata does.
var passedDown = metadata.Filter{Labels: []string{"app.kubernetes.io/part-of", "example.com/*"}}

// ownership is the metadata of every object that is made for the App.
func (a *App) ownership() ownership.Options {
	fixed := map[string]string{managedByLabel: operatorName, appLabel: metadata.ShortName(a.Name)}
	return ownership.Options{Inherit: passedDown, Fixed: metadata.Set{Labels: fixed}}
}

func (a *App) selector(component string) map[string]string {
	return map[string]string{appLabel: metadata.ShortName(a.Name), componentLabel: component}
}
