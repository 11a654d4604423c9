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

// inheritedLabels selects the App's own labels that are copied to its objects, in addition to
// spec.inheritedMetadata.
var inheritedLabels = metadata.Filter{Labels: []string{"app.kubernetes.io/part-of", "example.com/*"}}

// ownership returns the metadata options for every object that the App owns.
func (a *App) ownership() ownership.Options {
	fixed := map[string]string{managedByLabel: operatorName, appLabel: metadata.ShortName(a.Name)}
	return ownership.Options{Inherit: inheritedLabels, Fixed: metadata.Set{Labels: fixed}}
}

func (a *App) selector(component string) map[string]string {
	return map[string]string{appLabel: metadata.ShortName(a.Name), componentLabel: component}
}
