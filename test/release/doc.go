// Package release tests the project as a user meets it: its dependencies and its
// docs, its exported API and upgrades with the build tag api, and its installation
// with the build tag outside.
package release
