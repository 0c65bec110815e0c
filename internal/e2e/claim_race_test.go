package e2e

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
)

// rival submits a job and, after a delay, does something that races its claim. It reports whether it came first, in
// which case the job must never be sent.
type rival func(f *fleet.Fleet, t *testing.T, request job.Request, delay time.Duration) (raced job.Job, first bool, err error)

var rivals = map[string]rival{
	"cancel": func(f *fleet.Fleet, t *testing.T, request job.Request, delay time.Duration) (job.Job, bool, error) {
		j, err := f.Client.Submit(t.Context(), request)
		if err == nil {
			time.Sleep(delay)
			_, err = f.Client.Act(t.Context(), j.ID, job.Cancel, job.Action{})
		}
		return j, err == nil, unlessConflict(err)
	},
	"revoke": func(f *fleet.Fleet, t *testing.T, request job.Request, delay time.Duration) (job.Job, bool, error) {
		j, err := submitApproved(f, t, request, 0)
		if err != nil {
			return j, false, err
		}
		time.Sleep(delay)
		after, err := f.Client.Act(t.Context(), j.ID, job.Revoke, job.Action{Reason: "withdrawn"})
		return j, after.State == job.AwaitingApproval, unlessConflict(err)
	},
	"approve briefly": func(f *fleet.Fleet, t *testing.T, request job.Request, delay time.Duration) (job.Job, bool, error) {
		j, err := submitApproved(f, t, request, max(delay, time.Millisecond))
		if errors.Is(err, job.Invalid) { // it had expired on arrival
			return j, true, nil
		} else if err == nil {
			j, err = f.Client.Wait(t.Context(), j.ID)
		}
		return j, j.State == job.AwaitingApproval, err
	},
	"revise": func(f *fleet.Fleet, t *testing.T, request job.Request, delay time.Duration) (job.Job, bool, error) {
		request.BusinessKey = request.IdempotencyKey
		j, err := f.Client.Submit(t.Context(), request)
		if err != nil {
			return j, false, err
		}
		time.Sleep(delay)
		request.IdempotencyKey, request.Revision, request.RunAt = request.IdempotencyKey+"-2", 2, time.Time{}
		next, err := f.Client.Submit(t.Context(), request)
		if err == nil {
			next, err = f.Client.Wait(t.Context(), next.ID)
		}
		return j, next.State != job.AwaitingApproval, err // after a placed revision the next is held
	},
}

func unlessConflict(err error) error {
	if errors.Is(err, job.Conflict) {
		return nil
	}
	return err
}

func submitApproved(f *fleet.Fleet, t *testing.T, request job.Request, validFor time.Duration) (job.Job, error) {
	request.RequiresApproval = true
	j, err := f.Client.Submit(t.Context(), request)
	if err != nil {
		return j, err
	}
	approval := job.Action{Fingerprint: j.Fingerprint}
	if validFor > 0 {
		approval.ValidUntil = time.Now().Add(validFor)
	}
	_, err = f.Client.Act(t.Context(), j.ID, job.Approve, approval)
	return j, err
}

// race runs a rival many times, steering its timing towards the moment of the claim until each side has won often.
// It returns whether the rival came first, by job.
func race(f *fleet.Fleet, t *testing.T, name string, run rival) map[job.ID]bool {
	const winsEach = 8
	firsts, wins := map[job.ID]bool{}, map[bool]int{}
	var delay time.Duration // below zero, it is the job that waits
	step, previous := time.Millisecond, false
	for min(wins[true], wins[false]) < winsEach {
		request := fleet.Request("acme", fmt.Sprint(name, "-", len(firsts)))
		if delay < 0 {
			request.RunAt = time.Now().Add(-delay)
		}
		raced, first, err := run(f, t, request, delay)
		if err != nil || delay.Abs() > 30*time.Second {
			t.Errorf("%s at a delay of %v, after the wins %v: %v", name, delay, wins, err)
			break
		}
		firsts[raced.ID] = first
		if wins[first]++; first == previous {
			step += step / 2
		} else {
			step = max(step/3, 200*time.Microsecond)
		}
		if previous = first; first {
			delay += step
		} else {
			delay -= step
		}
	}
	return firsts
}

func TestNoRaceWithTheClaimGivesASendThatTheHistoryForbids(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.Start(t, `suppliers: {acme: {send: {url: "`+acme.URL+`/orders", id: order.id}}}`)
	var racers sync.WaitGroup
	var rivalFirst sync.Map
	for name, run := range rivals {
		for i := range 3 {
			racers.Go(func() {
				for id, first := range race(f, t, fmt.Sprint(name, i), run) {
					rivalFirst.Store(id, first)
				}
			})
		}
	}
	racers.Wait()
	jobs := f.AwaitAll(job.Completed, job.Cancelled, job.AwaitingApproval)
	t.Log(len(jobs), "jobs")
	for _, j := range jobs {
		sends, allowed := len(acme.Entry(j.DispatchID).Requests), allowedAttempts(j, f.History(j.ID))
		first, raced := rivalFirst.Load(j.ID)
		if sends != allowed || sends > 1 || (sends == 1) != (j.State == job.Completed) || raced && first != (sends == 0) {
			t.Errorf("%s is %s after %d sends; its history allows %d, and its rival came first: %v", j.IdempotencyKey, j.State, sends, allowed, first)
		}
	}
}

// allowedAttempts counts the attempts that began while everything before them in the history allowed one.
func allowedAttempts(j job.Job, history job.History) (n int) {
	for _, attempt := range history.Events {
		if attempt.Kind != job.KindAttempt {
			continue
		}
		allowed := !j.RequiresApproval
		for _, event := range history.Events {
			switch {
			case !event.At.Before(attempt.StartedAt):
			case event.Kind == job.Kind(job.Approve):
				allowed = j.Approval == nil || j.Approval.ValidUntil.IsZero() || attempt.StartedAt.Before(j.Approval.ValidUntil)
			case event.Kind == job.Kind(job.Revoke), event.State == job.Cancelled:
				allowed = false
			}
		}
		if allowed {
			n++
		}
	}
	return n
}
