package main

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/snapshot"
)

func (c *testCluster) shareWith(source *corev1.Secret, namespaces string) {
	c.Helper()
	c.patch(source, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, snapshot.SharedWith, namespaces))
}

// appWithCopy creates the sample with a pull secret, and returns once the App is ready.
func (c *testCluster) appWithCopy() (app *App, source, credential, copied *corev1.Secret) {
	c.Helper()
	c.plane.Create(c.T, "default", "config/sample-copy.yaml")
	app = &App{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "blog"}}
	credential = c.awaitReady(app)
	source, copied = secretAt(sharedNamespace, "registry"), secretAt(ownNamespace, credential.Name+"-pull")
	c.equal("the source and the copy exist", c.exists(source) && c.exists(copied), true)
	return app, source, credential, copied
}

func TestCopyFollowsItsSourceAndGoesWithTheApp(t *testing.T) {
	c := newCluster(t)
	c.start()
	app, source, credential, copied := c.appWithCopy()
	c.equal("type", copied.Type, corev1.SecretTypeDockerConfigJson)
	c.equal("data", copied.Data, source.Data)
	c.equal("the copy's consent", copied.Annotations[snapshot.SharedWith], "")

	c.patch(source, `{"stringData":{".dockerconfigjson":"{\"auths\":{}}"}}`)
	c.awaitData(copied, source.Data)
	c.must(c.Delete(t.Context(), copied))
	c.awaitData(copied, source.Data)

	c.must(c.Delete(t.Context(), source))
	c.awaitReason(app, outcome.ReasonPreconditionsNotMet)
	c.wantSecrets(credential, copied)

	c.must(c.Delete(t.Context(), app))
	c.awaitGone(app)
	c.wantSecrets()
}

func TestCopyExistsOnlyWithConsent(t *testing.T) {
	c := newCluster(t)
	c.start()
	app, source, credential, copied := c.appWithCopy()

	stranger := &App{ObjectMeta: metav1.ObjectMeta{Namespace: c.tenant, Name: "blog"}, Spec: app.Spec}
	c.must(c.Create(t.Context(), stranger))
	refused := c.awaitReason(stranger, outcome.ReasonPreconditionsNotMet)
	strangers := secretAt(ownNamespace, stranger.Status.SecretName)
	c.equal("the refused App has its credential", c.exists(strangers), true)
	c.patch(stranger, `{"spec":{"pullSecret":"nothing"}}`)
	missing := c.awaitReason(stranger, outcome.ReasonPreconditionsNotMet)
	c.equal("the message for a missing source", missing, strings.ReplaceAll(refused, "registry", "nothing"))
	c.wantSecrets(credential, copied, strangers)

	c.shareWith(source, "shop")
	c.awaitReason(app, outcome.ReasonPreconditionsNotMet)
	c.wantSecrets(credential, strangers)

	c.shareWith(source, "default/blog")
	c.awaitReady(app)
	c.awaitData(copied, source.Data)
}

func TestNamingAMissingSourceDoesNotSaveAWithdrawnCopy(t *testing.T) {
	c := newCluster(t)
	c.start()
	app, source, credential, copied := c.appWithCopy()
	c.patch(app, `{"spec":{"pullSecret":"nothing"}}`)
	c.awaitReason(app, outcome.ReasonPreconditionsNotMet)
	c.shareWith(source, "shop")
	c.awaitGone(copied)
	c.wantSecrets(credential)
}

func TestClearingTheFieldPrunesTheCopy(t *testing.T) {
	c := newCluster(t)
	c.start()
	app, _, credential, copied := c.appWithCopy()
	c.patch(app, `{"spec":{"pullSecret":null}}`)
	c.awaitGone(copied)
	c.awaitReady(app)
	c.wantSecrets(credential)
}

func TestOnlyTheSharedNamespaceIsASource(t *testing.T) {
	c := newCluster(t)
	app := &App{ObjectMeta: metav1.ObjectMeta{Namespace: c.tenant, Name: "blog"}, Spec: AppSpec{Username: "user", PullSecret: "bank/registry"}}
	c.equal("the CRD refuses a namespace", apierrors.IsInvalid(c.Create(t.Context(), app)), true)

	role, err := client.New(c.role, client.Options{})
	c.must(err)
	elsewhere := client.ObjectKey{Namespace: c.tenant, Name: "registry"}
	c.equal("the role refuses a read elsewhere", apierrors.IsForbidden(role.Get(t.Context(), elsewhere, &corev1.Secret{})), true)
	c.equal("the role refuses a write to the sources", apierrors.IsForbidden(role.Create(t.Context(), secretAt(sharedNamespace, "registry"))), true)
}
