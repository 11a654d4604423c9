package rotation_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

// openTimes returns the spans in which a window is open, in UTC, by looking at each minute.
func openTimes(w rotation.Window, from time.Time, span time.Duration) (spans []string) {
	var since time.Time
	for now := from; now.Before(from.Add(span)); now = now.Add(time.Minute) {
		switch isOpen := w.Opens(now).Equal(now); {
		case isOpen && since.IsZero():
			since = now
		case !isOpen && !since.IsZero():
			spans = append(spans, since.Format("Jan 2 15:04")+now.Format("-15:04"))
			since = time.Time{}
		}
	}
	return spans
}

func TestWindowAcrossDaylightSavingTime(t *testing.T) {
	date := func(month time.Month, day int) time.Time { return time.Date(2030, month, day, 12, 0, 0, 0, time.UTC) }
	for name, c := range map[string]struct {
		schedule, zone string
		length         time.Duration
		from           time.Time
		want           []string
	}{
		"it follows the wall clock": {"0 4 * * *", "Europe/Berlin", time.Hour, date(3, 29), []string{"Mar 30 03:00-04:00", "Mar 31 02:00-03:00", "Apr 1 02:00-03:00"}},
		"its time is skipped":       {"30 2 * * *", "Europe/Berlin", 20 * time.Minute, date(3, 29), []string{"Mar 30 01:30-01:50", "Mar 31 01:00-01:20", "Apr 1 00:30-00:50"}},
		"a weekly time is skipped":  {"0 2 * * SUN", "America/New_York", time.Hour, date(3, 9), []string{"Mar 10 07:00-08:00"}},
		"midnight is skipped":       {"0 0 * * SUN", "America/Santiago", time.Hour, date(9, 7), []string{"Sep 8 04:00-05:00"}},
		"its time is repeated":      {"30 2 * * SUN", "Europe/Berlin", 20 * time.Minute, date(10, 26), []string{"Oct 27 01:30-01:50"}},
		"it spans the change":       {"0 1 * * SUN", "Europe/Berlin", 4 * time.Hour, date(10, 26), []string{"Oct 26 23:00-03:00"}},
		"a day or a weekday":        {"0 0 8 * 4", "", time.Hour, date(1, 7), []string{"Jan 8 00:00-01:00", "Jan 10 00:00-01:00"}},
		"as people type it":         {" 0  2 * * 7\n", " UTC ", time.Hour, date(1, 5), []string{"Jan 6 02:00-03:00"}},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, "open times", c.want, openTimes(window(t, c.schedule, c.length, c.zone), c.from, 3*day))
		})
	}
}

func TestWindowIsOpenWhenItSaysThatItOpens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		schedule := fmt.Sprint(rapid.SampledFrom([]int{0, 15, 30}).Draw(t, "minute"), " ", rapid.IntRange(0, 3).Draw(t, "hour"), " * * ", rapid.SampledFrom([]string{"*", "SUN"}).Draw(t, "day"))
		zone := rapid.SampledFrom([]string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe"}).Draw(t, "zone")
		w := window(t, schedule, time.Duration(rapid.IntRange(1, 240).Draw(t, "minutes"))*time.Minute, zone)
		location, err := time.LoadLocation(zone)
		must(t, err)
		_, change := monday.AddDate(0, rapid.SampledFrom([]int{0, 6}).Draw(t, "months"), 0).In(location).ZoneBounds()
		now := change.Add(time.Duration(rapid.IntRange(-30*3600, 3*3600).Draw(t, "seconds")) * time.Second)
		opens := w.Opens(now)
		if opens.Before(now) || opens.Sub(now) > 7*day+time.Hour || !w.Opens(opens).Equal(opens) {
			t.Fatalf("at %s it opens at %s, and then at %s", now, opens, w.Opens(opens))
		}
	})
}

func TestBadWindowIsRefused(t *testing.T) {
	for text, args := range map[string][2]string{
		"5 fields": {"0 0 2 * * *", ""}, "never comes": {"0 0 30 2 *", ""}, "25": {"0 25 * * *", ""}, "five fields": {"@every 1h", ""},
		"no time zone": {"TZ=UTC 0 2 * * *", ""}, `"Berlin" is unknown`: {"0 2 * * *", "Berlin"}, `"Local" is unknown`: {"0 2 * * *", "Local"},
	} {
		_, err := rotation.NewWindow(args[0], time.Hour, args[1])
		says(t, err, text)
	}
	_, err := rotation.NewWindow("0 2 * * *", 4, "")
	says(t, err, "at least a minute")
	same(t, "no schedule", monday, window(t, "", 0, "").Opens(monday))
}

func TestEntrysWindowHoldsWhatRollsPods(t *testing.T) {
	w := newWorld(t)
	w.triggers.Window = window(t, "0 2 * * SUN", time.Hour, "")
	sunday := time.Date(2030, 1, 13, 2, 0, 0, 0, time.UTC)
	w.request()
	status := w.reconcile(open)
	same(t, "the start", rotation.Status{
		Key: "password", Name: status.Name, Reason: policy.ReasonTokenChanged, Since: &metav1.Time{Time: monday}, WaitingFor: "the maintenance window opens at 2030-01-13T02:00:00Z",
	}, status)
	same(t, "RecheckAt", sunday, status.RecheckAt)
	same(t, "values made", 1, w.made)

	w.now, w.refusal = sunday, errors.New("connection refused")
	_, _ = w.try(open)
	w.now, w.refusal = sunday.Add(time.Hour), nil
	same(t, "a publication that has missed the window", sunday.Add(7*day), w.reconcile(open).RecheckAt)
	w.now = sunday.Add(7 * day)
	same(t, "the name", status.Name, w.reconcile(open).Name)
	w.now = w.now.Add(day)
	same(t, "a revocation that rolls no pod", "", w.reconcile(open).Stage)
	same(t, "warnings", nil, w.warnings())
}

func TestWindowThatClosesHidesNoStall(t *testing.T) {
	w := newWorld(t)
	w.publish()
	nights := window(t, "0 2 * * *", 10*time.Minute, "")
	for range 100 {
		status, err := w.try(nights, closed)
		if errors.Is(err, rotation.ErrStalled) {
			same(t, "when it stalls", time.Date(2030, 1, 9, 2, 0, 0, 0, time.UTC), w.now)
			return
		}
		w.now = status.RecheckAt
	}
	t.Error("it never stalls")
}

func TestTwentyRotationsAreNotRequeuedBeforeTheirWindow(t *testing.T) {
	w := newRealWorld(t)
	opens := time.Now().UTC().Add(23 * time.Hour).Truncate(time.Minute)
	tomorrow := window(t, opens.Format("4 15 * * *"), 30*time.Minute, "")
	reconcileOne := func(i int, token string) reconcile.Result {
		owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: fmt.Sprint("db-", i)}}
		must(t, client.IgnoreAlreadyExists(w.api.Create(ctx, owner)))
		must(t, w.api.Get(ctx, client.ObjectKeyFromObject(owner), owner))
		password := policy.Rotating("password", policy.Password(32), policy.Triggers{Token: policy.Text(token)})
		password.Staged = true
		plan := rotation.Plan{Accept: func(context.Context, []policy.Data) error { return nil }, Revoke: []rotation.Gate{open}}
		if i%2 == 0 { // Half wait to start, and half in the stage Proposed.
			password.When.Window = tomorrow
		} else {
			plan.Publish = []rotation.Gate{tomorrow}
		}
		res, err := w.writer.Ensure(ctx, owner, secretkit.Secret{Name: owner.Name, Data: []policy.Entry{password}})
		must(t, err)
		status, err := rotation.Drive(ctx, res, "password", plan)
		must(t, err)
		return outcome.Of(ctx, err, outcome.Options{}).RequeueBy(opens.Add(-23*time.Hour), status.RecheckAt).Result
	}
	for i := range 20 {
		reconcileOne(i, "1")
		same(t, "the requeue", 23*time.Hour, reconcileOne(i, "2").RequeueAfter)
		w.writes = 0
		same(t, "the requeue after the event of its own write", 23*time.Hour, reconcileOne(i, "2").RequeueAfter)
		same(t, "writes, whose events would enqueue it again", 0, w.writes)
	}
}

func notAfter(t rapid.TB, text []byte) time.Time {
	block, _ := pem.Decode(text)
	cert, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	return cert.NotAfter
}

// The operator is called only when it has asked to be, or has written something.
func TestWindowNeverLetsACertificateExpire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		schedule := rapid.SampledFrom([]string{"0 2 * * SUN", "0 2 1 * *", "0 2 1 1 *"}).Draw(t, "schedule")
		maintenance := window(t, schedule, time.Hour, "")
		authority := pki.CA{CommonName: "ca", Window: maintenance, Lifetime: time.Duration(rapid.IntRange(20, 200).Draw(t, "days of the CA")) * day}
		leaf := pki.Leaf{CommonName: "app", Lifetime: time.Duration(rapid.IntRange(10, 90).Draw(t, "days of the leaf")) * day}
		request := rapid.IntRange(1, 4).Draw(t, "the reconcile with a request")
		var last secretkit.Result
		for i := range 12 {
			if i > 0 && !w.now.Before(earlier(notAfter(t, last.Data[pki.TLSCert]), notAfter(t, w.secret("ca").Data[pki.CACert]))) {
				t.Fatalf("at %s a certificate has expired", w.now)
			}
			authority.Now, authority.Token = w.now, policy.Text(fmt.Sprint(i >= request))
			ca := w.ensureSecret("ca", authority.Entry())
			issuer := pki.Issuer{CA: ca, Window: maintenance, Now: w.now}
			res := w.ensureSecret("tls", issuer.Leaf(leaf), issuer.Bundle(pki.CACert))
			status, err := rotation.Drive(ctx, ca, pki.CACert, rotation.Plan{Publish: []rotation.Gate{open}, Revoke: []rotation.Gate{open}, Now: w.now})
			must(t, err)

			roomy := schedule == "0 2 * * SUN" && leaf.Lifetime > 45*day && authority.Lifetime > 90*day
			if rolls := i > 0 && res.Digest() != last.Digest(); rolls && roomy && maintenance.Opens(w.now).After(w.now) {
				t.Fatalf("at %s, outside the window, the leaf's Secret is %v", w.now, res.Change)
			}
			last = res
			w.now = earlier(status.RecheckAt, res.RecheckAt)
		}
	})
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func TestWindowHoldsNoLeafThatHasStoppedWorking(t *testing.T) {
	w := newWorld(t)
	ca := w.ensureSecret("ca", pki.CA{CommonName: "ca", Now: w.now}.Entry())
	issue := func(hosts ...string) []byte {
		issuer := pki.Issuer{CA: ca, Window: window(t, "0 2 * * SUN", time.Hour, ""), Now: w.now}
		return w.ensureSecret("tls", issuer.Leaf(pki.Leaf{Hosts: hosts})).Data[pki.TLSCert]
	}
	first := issue("a.shop.svc")
	w.now = w.now.Add(63 * day)
	same(t, "a renewal is held", true, bytes.Equal(first, issue("a.shop.svc")))
	same(t, "a new host is held", false, bytes.Equal(first, issue("a.shop.svc", "b.shop.svc")))
	same(t, "pending rotations", "", w.secret("tls").Annotations["secretkit/rotations"])
}
