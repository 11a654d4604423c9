package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
)

// A fate is what becomes of a request.
type fate string

const (
	succeeds   fate = ""
	fails      fate = "FAILS"
	losesReply fate = "LOSES ITS REPLY"
	crashes    fate = "IS THE LAST BEFORE A CRASH"
)

// A crash after a read is like a failed read: either way the actor stops before its next write.
var (
	localFates = []fate{succeeds}
	readFates  = []fate{succeeds, fails}
	writeFates = []fate{succeeds, fails, losesReply, crashes}
)

// A step is one request, or a look into a cache, or an edit by the user.
type step struct {
	actor, verb string
	key         client.ObjectKey
	fate        fate
}

func (s step) String() string {
	return fmt.Sprintf("%s: %s %s %s", s.actor, s.verb, path.Join(s.key.Namespace, s.key.Name), s.fate)
}

// A task is what an actor has called the library for.
type task int

const (
	ensuring task = iota
	pruning
	finalizing
	sweeping
)

// An actor is one process of the operator.
type actor struct {
	world         *world
	name, manager string
	owner         *database // its copy
	cache         client.Reader
	// wait returns when it is the actor's turn, with one of the fates. If it is nil, all succeeds at once.
	wait        func([]fate) fate
	crashed     bool
	holdsStages bool // it ends none

	memory
}

// A memory is what an actor has done in one call of the library.
type memory struct {
	task         task
	ownerMayLive bool                          // at its last live read
	read         map[client.ObjectKey]sighting // live
	seen         []*corev1.Secret              // every version that it has read live or written
	readFailed   bool
	replaced     bool           // it has changed data
	shown        *corev1.Secret // the version whose stage it is ending
	abandons     bool
	drive        *drive // nil unless the call is to Drive

	// last is the Secret that it has last tried to read live, and unread has those for which that
	// read, or one that followed, has failed.
	last   client.ObjectKey
	unread []client.ObjectKey

	steps       int
	firstSource int // the source's state at the first step
}

// A sighting is a live read of a Secret, and the true owner and source at that moment.
type sighting struct {
	secret *corev1.Secret // nil if it was absent
	owner  *database
	source int // an index of world.source
}

func (w *world) sight(secret *corev1.Secret) sighting {
	return sighting{secret, w.owner, len(w.source) - 1}
}

// learn notes the reply to a write, which is as good as a read.
func (a *actor) learn(key client.ObjectKey, secret *corev1.Secret) {
	seen := a.read[key]
	seen.secret = secret
	a.read[key] = seen
}

func (s sighting) ownerLives() bool { return s.owner != nil && s.owner.DeletionTimestamp == nil }

func (w *world) actor(name, manager string) *actor {
	return &actor{world: w, name: name, manager: manager, owner: w.owner, cache: w.api}
}

func (a *actor) freezeCache() { a.cache = a.world.cluster.At(a.world.cluster.Revision()) }

// after has the user do something to the owner, which the actor then reconciles.
func (a *actor) after(what string, act func()) func() error {
	return func() error {
		a.take(what, client.ObjectKey{}, localFates)
		act()
		a.owner = a.world.owner
		return a.reconcile()
	}
}

func (a *actor) call(t task, library func() error) error {
	a.memory = memory{task: t, read: map[client.ObjectKey]sighting{}}
	err := library()
	a.checkEnd(err)
	return err
}

// take waits for the actor's turn. Once it has crashed, nothing that it sends arrives.
func (a *actor) take(verb string, key client.ObjectKey, fates []fate) fate {
	if a.crashed {
		return fails
	}
	f := succeeds
	if a.wait != nil {
		f = a.wait(fates)
	}
	a.crashed = f == crashes
	if a.steps++; a.steps == 1 {
		a.firstSource = len(a.world.source) - 1
	}
	a.world.steps = append(a.world.steps, step{a.name, verb, key, f})
	return f
}

var errLost error = &net.OpError{Op: "read", Net: "tcp", Err: errors.New("connection reset")}

// lostRoute is the worst way for a read to fail, since it looks like an absence.
func lostRoute(name string) error {
	return apierrors.NewGenericServerResponse(http.StatusNotFound, "GET", corev1.Resource("secrets"), name, "404 page not found", 0, true)
}

// quoting is the worst way for a write to fail.
func quoting(secret *corev1.Secret) error {
	if secret == nil {
		return errLost
	}
	return apierrors.NewForbidden(corev1.Resource("secrets"), secret.Name, fmt.Errorf("a policy denies %q", secret.Data))
}

// A connection is an actor's pair of clients for one cluster.
type connection struct {
	actor *actor
	api   client.Client
	cache client.Reader
}

func (c connection) GetClient() client.Client    { return cachedClient{c.api, c.actor, c.cache} }
func (c connection) GetAPIReader() client.Reader { return liveReader{c.actor, c.api} }

func (a *actor) writer() *secretkit.Writer {
	w := a.world
	secrets := connection{a, w.api, a.cache}
	if w.homeName == "" {
		return secretkit.NewWriter(secrets)
	}
	return secretkit.NewWriter(connection{a, w.homeAPI, w.homeAPI}).In(secrets, w.homeName, "edge")
}

type liveReader struct {
	*actor
	api client.Client
}

func (r liveReader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	secret, isSecret := obj.(*corev1.Secret)
	forSource := key.Namespace == sourceKey.Namespace
	if isSecret && !forSource {
		r.last = key
	}
	if r.take("get", key, readFates) == fails || key == sourceKey && r.world.sourceNow().unreadable {
		r.ownerMayLive = true
		r.readFailed = r.readFailed || !forSource || !specOf(r.owner).Borrowed // That holds up only its own entry.
		r.unread = append(r.unread, r.last)
		return lostRoute(key.Name)
	}
	if specOf(r.owner).Copy { // It may try again in the same call.
		r.unread = slices.DeleteFunc(r.unread, func(failed client.ObjectKey) bool { return failed == key })
	}
	err := r.api.Get(ctx, key, obj, opts...)
	switch {
	case forSource:
	case !isSecret:
		r.ownerMayLive = err == nil && obj.GetDeletionTimestamp() == nil
	case err == nil:
		r.read[key] = r.world.sight(secret.DeepCopy())
		r.seen = append(r.seen, r.read[key].secret)
	default:
		r.read[key] = r.world.sight(nil)
	}
	return err
}

func (r liveReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	_, metadata := list.(*metav1.PartialObjectMetadataList)
	_, secrets := list.(*corev1.SecretList)
	_, pods := list.(*corev1.PodList)
	// No scenario has a workload, so the list of pods stands for the lists that precede it.
	if (metadata || secrets || pods) && r.take("list", client.ObjectKey{}, readFates) == fails {
		return lostRoute("")
	}
	if metadata {
		for _, secret := range r.world.secrets() {
			r.read[client.ObjectKeyFromObject(&secret)] = r.world.sight(&secret)
		}
	}
	return r.api.List(ctx, list, opts...)
}

type cachedClient struct {
	client.Client
	*actor
	cache client.Reader
}

func (c cachedClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	c.look(key)
	return c.cache.Get(ctx, key, obj)
}

func (c cachedClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	c.look(client.ObjectKey{})
	return c.cache.List(ctx, list, opts...)
}

// look takes a turn, unless the cache is frozen and so the moment makes no difference.
func (c cachedClient) look(key client.ObjectKey) {
	if _, follows := c.cache.(client.Client); follows {
		c.take("look in the cache for", key, localFates)
	}
}

func (c cachedClient) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	if slices.Contains(opts, client.CreateOption(client.DryRunAll)) {
		if c.take("try to create", client.ObjectKeyFromObject(obj), readFates) == fails {
			return quoting(obj.(*corev1.Secret))
		}
		return c.Client.Create(ctx, obj, opts...)
	}
	return c.write("create", client.ObjectKeyFromObject(obj), obj.(*corev1.Secret), func() error { return c.Client.Create(ctx, obj, opts...) })
}

func (c cachedClient) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return c.write("update", client.ObjectKeyFromObject(obj), obj.(*corev1.Secret), func() error { return c.Client.Update(ctx, obj, opts...) })
}

func (c cachedClient) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return c.write("delete", client.ObjectKeyFromObject(obj), nil, func() error { return c.Client.Delete(ctx, obj, opts...) })
}

// write sends a request, and checks what it has changed. sent is nil for a delete.
func (a *actor) write(verb string, key client.ObjectKey, sent *corev1.Secret, send func() error) error {
	f := a.take(verb, key, writeFates)
	before := a.world.secret(key)
	if f == fails {
		return quoting(cmp.Or(sent, before))
	}
	err := send()
	if err == nil {
		after := a.world.secret(key)
		a.checkWrite(key, before, after)
		a.world.history[key] = append(a.world.history[key], after)
		a.learn(key, after)
		a.seen = append(a.seen, after)
	} else if apierrors.IsNotFound(err) {
		a.learn(key, nil)
	}
	if f != succeeds {
		return errLost
	}
	return err
}
