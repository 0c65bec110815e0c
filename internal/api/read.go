package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/tokens"
)

// What a read may come to hold. It takes that much before it asks the database, and then keeps what it needs.
const (
	jobCost  = callCost + job.MaxPayloadBytes
	rowCost  = 1 << 10
	pageCost = callCost + job.MaxBatch*rowCost
)

func pathID(r *http.Request) (job.ID, error) {
	id, err := job.ParseID(r.PathValue("id"))
	if err != nil {
		return id, job.NotFound.Errorf("there is no such job: %v; to find a job by its key, ask /v1/jobs?idempotency_key=", err)
	}
	return id, nil
}

func (s *Server) readJob(ctx context.Context, held *share, p tokens.Principal, id job.ID) (*job.Job, error) {
	if err := held.take(jobCost); err != nil {
		return nil, err
	}
	return s.config.Operations.Get(ctx, p, id)
}

func (s *Server) get(w http.ResponseWriter, r *http.Request, p tokens.Principal) error {
	id, err := pathID(r)
	if err != nil {
		return err
	}
	held := share{budget: s.reads}
	defer held.release()
	found, err := s.readJob(r.Context(), &held, p, id)
	if wait := preferredWait(r.Header); err == nil && wait > 0 && found.State.InTransit() {
		held.release()
		s.waiters.wait(r.Context(), id, wait)
		found, err = s.readJob(r.Context(), &held, p, id)
	}
	if err != nil {
		return err
	}
	defer held.beginTransfer(w).end()
	return answer(w, http.StatusOK, found)
}

func (s *Server) history(w http.ResponseWriter, r *http.Request, p tokens.Principal) error {
	id, err := pathID(r)
	if err != nil {
		return err
	}
	held := share{budget: s.reads}
	defer held.release()
	if err := held.take(pageCost); err != nil {
		return err
	}
	history, err := s.config.Operations.History(r.Context(), p, id)
	if err != nil {
		return err
	}
	defer held.beginTransfer(w).end()
	return answerLong(w, &history)
}

func (s *Server) list(w http.ResponseWriter, r *http.Request, p tokens.Principal) error {
	filter, err := parseFilter(r.URL.RawQuery)
	if err != nil {
		return err
	}
	held, most := share{budget: s.reads}, pageCost
	defer held.release()
	if filter.IncludePayload {
		rows := cmp.Or(len(filter.IDs), len(filter.IdempotencyKeys), filter.Limit, job.MaxBatch)
		most += min(rows*job.MaxPayloadBytes, job.MaxBatchBytes)
	}
	if err := held.take(most); err != nil {
		return err
	}
	page, err := s.config.Operations.List(r.Context(), p, filter)
	if err != nil {
		return err
	}
	size := callCost
	for i := range page.Jobs {
		size += rowCost + len(page.Jobs[i].Payload)
	}
	held.keep(size)
	defer held.beginTransfer(w).end()
	return answerLong(w, &page)
}

// statusQuestion names jobs by their IDs, their keys or both.
type statusQuestion struct {
	IDs  []job.ID `json:"ids,omitzero"`
	Keys []string `json:"idempotency_keys,omitzero"`
}

func (s *Server) status(r *http.Request, p tokens.Principal, q statusQuestion) (*job.Page, error) {
	if len(q.IDs)+len(q.Keys) > job.MaxBatch {
		return nil, job.TooLarge.Errorf("ask for at most %d IDs and keys in one call", job.MaxBatch)
	}
	found, seen := job.Page{}, map[job.ID]bool{}
	for _, filter := range []job.Filter{{IDs: q.IDs}, {IdempotencyKeys: q.Keys}} {
		if len(filter.IDs)+len(filter.IdempotencyKeys) == 0 { // which would match every job
			continue
		}
		filter.Limit = job.MaxBatch
		page, err := s.config.Operations.List(r.Context(), p, filter)
		if err != nil {
			return nil, err
		} else if page.Next != "" {
			return nil, job.TooLarge.Errorf("the jobs do not fit in one answer; ask for fewer")
		}
		for _, j := range page.Jobs {
			if !seen[j.ID] {
				seen[j.ID], found.Jobs = true, append(found.Jobs, j)
			}
		}
	}
	return &found, nil
}
