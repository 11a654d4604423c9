//go:build soak && linux

package soak

import (
	"math/rand/v2"
	"testing"
	"time"
)

// soak returns the number of faults of each kind.
func soak(t *testing.T, program string, patience time.Duration) map[string]int {
	c, each := newCluster(t), *owners/2
	operators := []*operator{
		startOperator(t, c.ControlPlane, program, "settings", 2, nil),
		startOperator(t, c.ControlPlane, "shadow", "shadow", 2, nil, "--sweep-interval=5s", "--sweep-min-age=10s"),
	}
	c.populate("settings", 0, each)
	c.populate("shadow", 0, each)
	t.Logf("%d owners created; settled before the faults: %t", 2*each, c.settle(patience, operators...))

	for _, o := range operators {
		o.faulty.Store(true)
	}
	var edits, kills, restarts int
	start, nextKill := time.Now(), time.Now().Add(10*time.Second)
	for ; time.Since(start) < *duration; time.Sleep(100 * time.Millisecond) {
		// Half of the edits go to a few owners, so that they race with reconciles.
		i := rand.IntN([]int{each, min(each, 5)}[rand.IntN(2)])
		if c.disturb([]string{"settings", "shadow"}[rand.IntN(2)], i) == nil {
			edits++
		}
		if time.Now().After(nextKill) && operators[kills%2].killLeader() {
			kills, nextKill = kills+1, time.Now().Add(25*time.Second)
		}
		if time.Since(start) > *duration*time.Duration(restarts+1)/3 && restarts < 2 {
			restarts++
			must(t, c.Env.ControlPlane.APIServer.Stop())
			must(t, c.Env.ControlPlane.APIServer.Start())
		}
	}
	t.Logf("in %v: %d edits, deletes and creates; %d leaders killed; %d restarts of the API server", *duration, edits, kills, restarts)
	for _, o := range operators {
		o.faulty.Store(false)
		t.Logf("%s: %v", o.name, o.proxy)
		if edits == 0 || kills == 0 || o.throttled.Load() == 0 || o.failed.Load() == 0 || o.dropped.Load() == 0 {
			t.Error("a kind of fault never happened")
		}
	}

	converged := c.settle(patience, operators...)
	c.mu.Lock()
	pending := c.pending() // before the restart, which could put them right
	c.mu.Unlock()
	writes, settled := c.restartWrites(patience, operators...)
	t.Logf("settled after the faults: %t; and after one more restart: %t", converged, settled)

	c.mu.Lock()
	defer c.mu.Unlock()
	rollouts := 0
	for _, n := range c.rollouts {
		rollouts += n
	}
	t.Logf("checked %d versions, with %d rollouts", c.versions, rollouts)
	counts := map[string]int{lateWrite: int(writes)}
	if !converged || !settled {
		counts["failures to settle"] = 1
	}
	for _, fault := range []string{changedPassword, lostSecret, orphan, falseStamp, needlessRollout, outOfDate, lateWrite} {
		names := append(c.found[fault], pending[fault]...) //nolint:gocritic // found is not read again
		counts[fault] += len(names)
		t.Logf("%6d %s %v", counts[fault], fault, names[:min(len(names), 3)])
	}
	return counts
}

func TestExamplesSurviveTheSoak(t *testing.T) {
	for fault, n := range soak(t, "settings", 10*time.Minute) {
		if n > 0 {
			t.Errorf("%d %s", n, fault)
		}
	}
}

func TestPlainControllerFailsTheSoak(t *testing.T) {
	// It never settles, so a longer wait would show nothing more.
	counts := soak(t, "plain", 40*time.Second)
	for _, fault := range []string{changedPassword, needlessRollout, lateWrite} {
		if counts[fault] == 0 {
			t.Errorf("the soak found no %s", fault)
		}
	}
}

func TestCostOfEachOwnerStaysLevel(t *testing.T) {
	for _, example := range []string{"settings", "shadow"} {
		t.Run(example, func(t *testing.T) {
			c := newCluster(t)
			// Frequent collections keep the figure for the live heap current.
			o := startOperator(t, c.ControlPlane, example, example, 1, []string{"GOGC=10"})
			heap := func() float64 {
				least := 0.0
				for range 20 { // each scrape makes garbage, and so drives collections
					if live := o.replicas[0].scrape()["go_gc_heap_live_bytes"]; live > 0 && (least == 0 || live < least) {
						least = live
					}
				}
				return least
			}
			// The first few owners pay for what is set up once.
			const warm = 10
			// The live heap varies by some 200 KiB from one start to the next, which is
			// half of what 100 of shadow's owners take. The smaller sample must outweigh it.
			most := 4 * *owners
			var requests, bytes [2]float64
			var baseRequests, baseHeap float64
			have, restarting := 0, 0.0
			for step, n := range []int{warm, warm + most/10, warm + most} {
				c.populate(example, have, n)
				if have = n; !c.settle(10*time.Minute, o) {
					t.Fatal("it did not settle")
				}
				made := float64(o.requests.Load())
				writes, settled := c.restartWrites(10*time.Minute, o)
				if writes > 0 || !settled {
					t.Errorf("a restart with %d owners made %d writes; settled: %t", n, writes, settled)
				}
				if step == 0 {
					baseRequests, baseHeap = made, heap()
				} else {
					added := float64(n - warm)
					requests[step-1], bytes[step-1] = (made-restarting-baseRequests)/added, (heap()-baseHeap)/added
					t.Logf("%4.0f owners: %.1f requests and %.1f KiB of heap for each; %d writes after a restart", added, requests[step-1], bytes[step-1]/1024, writes)
				}
				restarting += float64(o.requests.Load()) - made
			}
			if requests[1] > 1.25*requests[0] || bytes[1] > 1.5*bytes[0] || bytes[1] <= 0 {
				t.Error("the cost of each owner is not level")
			}
		})
	}
}
