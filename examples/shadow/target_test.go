package main

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

// second is the target. It does not know what an App is.
var (
	second           controlplane.Shared
	deployTargetOnce sync.Once
)

// newTarget returns the second cluster with no Secret. The operators that c starts reach it as the
// service account of config/target.yaml.
func (c *testCluster) newTarget() *testCluster {
	plane := second.Get(c.T)
	deployTargetOnce.Do(func() { plane.Create(c.T, "", "config/target.yaml") })
	there := &testCluster{T: c.T, Client: plane.Client, plane: plane}
	c.must(there.DeleteAllOf(c.Context(), &corev1.Secret{}, client.InNamespace(ownNamespace)))

	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: ownNamespace, Name: "shadow-delivery"}}
	c.eventually("the role is in force", func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + account.Namespace + ":" + account.Name,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: ownNamespace, Resource: "secrets", Verb: "list"},
		}}
		c.must(there.Create(c.Context(), review))
		return review.Status.Allowed
	})
	token := &authenticationv1.TokenRequest{}
	c.must(there.SubResource("token").Create(c.Context(), account, token))
	// The kubeconfig refers to a file next to it, as it would in a mounted Secret.
	dir := c.TempDir()
	c.must(os.WriteFile(filepath.Join(dir, "ca.crt"), plane.Config.CAData, 0o600))
	c.flags.targetKubeconfig, c.flags.homeName, c.flags.targetName = filepath.Join(dir, "kubeconfig"), "hub", "edge"
	c.must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"edge": {Server: plane.Config.Host, CertificateAuthority: "ca.crt"}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"edge": {Token: token.Status.Token}},
		Contexts:       map[string]*clientcmdapi.Context{"edge": {Cluster: "edge", AuthInfo: "edge"}},
		CurrentContext: "edge",
	}, c.flags.targetKubeconfig))
	return there
}

// awaitDelivery returns the Secret that has the name and the data of one in another cluster.
func (c *testCluster) awaitDelivery(credential *corev1.Secret) *corev1.Secret {
	c.Helper()
	delivered := secretAt(credential.Namespace, credential.Name)
	c.awaitData(delivered, credential.Data)
	return delivered
}

// expectRepairs changes a Secret several times over, since a reconcile that was due anyway could
// repair it once. Only a watch makes the operator do so each time.
func (c *testCluster) expectRepairs(delivered *corev1.Secret) {
	c.Helper()
	right := delivered.DeepCopy().Data
	for range 3 {
		c.patch(delivered, `{"stringData":{"token":"edited"}}`)
		c.awaitData(delivered, right)
		c.must(c.Delete(c.Context(), delivered))
		c.awaitData(delivered, right)
	}
}

func TestCredentialIsKeptRightInTheTargetAndGoesWithTheApp(t *testing.T) {
	c := newCluster(t)
	there := c.newTarget()
	c.start()
	// At home, an App in this namespace becomes the owner reference of its Secret.
	app, credential := c.app(ownNamespace, "shop")
	delivered := there.awaitDelivery(credential)
	c.equal("owner references in the target", len(delivered.OwnerReferences), 0)
	there.expectRepairs(delivered)
	c.wantSecrets(credential)

	c.patch(app, `{"spec":{"username":"renamed"}}`)
	there.awaitData(delivered, map[string][]byte{"username": []byte("renamed"), "token": credential.Data["token"]})
	c.must(c.Delete(t.Context(), credential))
	there.awaitDelivery(c.awaitReady(app))

	c.must(c.Delete(t.Context(), app))
	c.awaitGone(app)
	c.wantSecrets()
	there.wantSecrets()
}

func TestOnlyItsOwnHomeSweepsAnOrphanInTheTarget(t *testing.T) {
	c := newCluster(t)
	there := c.newTarget()
	op := c.start()
	app, credential := c.app(c.tenant, "shop")
	_, neighbours := c.app(c.tenant, "blog")
	orphan, wanted := there.awaitDelivery(credential), there.awaitDelivery(neighbours)
	op.stop()
	c.must(c.Delete(t.Context(), app))
	c.removeFinalizers(app)

	c.flags.homeName = "another-hub"
	op = c.start()
	op.sweepAfter(minAge)
	c.wantSecrets(neighbours)
	there.wantSecrets(orphan, wanted)
	op.stop()

	c.flags.homeName = "hub"
	c.equal("deleted at MinAge", c.start().sweepAfter(minAge), []string{orphan.Name})
	there.wantSecrets(wanted)
}

func TestOperatorStartsWhileTheTargetIsDownAndCatchesUp(t *testing.T) {
	c := newCluster(t)
	there := c.newTarget()
	op := c.start()
	leaving, _ := c.app(c.tenant, "leaving")
	staying, kept := c.app(c.tenant, "staying")
	untouched := there.awaitDelivery(kept)
	op.stop()

	server := there.plane.Env.ControlPlane.APIServer
	c.must(server.Stop())
	restart := sync.OnceFunc(func() { c.must(server.Start()) })
	defer restart()
	op = c.start()
	if message := c.awaitReason(staying, outcome.ReasonClusterUnreachable); !strings.Contains(message, "cluster edge") {
		t.Errorf("the condition does not name the cluster: %s", message)
	}

	// At home, everything goes on: a new App gets its Secrets, and a deleted one loses them.
	c.must(c.Delete(t.Context(), leaving))
	c.awaitGone(secretAt(ownNamespace, leaving.Status.SecretName))
	c.awaitReason(leaving, outcome.ReasonClusterUnreachable)
	c.plane.Create(t, "default", "config/sample-copy.yaml")
	arriving := &App{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "blog"}}
	c.awaitReason(arriving, outcome.ReasonClusterUnreachable)
	c.patch(arriving, `{"spec":{"username":"renamed"}}`)
	c.awaitReason(arriving, outcome.ReasonClusterUnreachable)
	credential, copied := secretAt(ownNamespace, arriving.Status.SecretName), secretAt(ownNamespace, arriving.Status.SecretName+"-pull")
	c.equal("the credential and the copy exist", c.exists(credential) && c.exists(copied), true)
	c.equal("username", string(credential.Data["username"]), "renamed")
	c.equal("swept during the outage", op.sweepAfter(minAge), []string{})

	restart()
	c.awaitGone(leaving)
	c.awaitReady(staying)
	c.awaitReady(arriving)
	delivered := there.awaitDelivery(credential)
	there.wantSecrets(untouched, delivered)
	there.expectRepairs(delivered)
	c.wantSecrets(kept, credential, copied)
}
