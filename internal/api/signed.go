package api

import (
	"context"
	"net/http"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/events"
)

// The calls in this file carry a signature in place of a token. What they verify is stored even if the sender hangs up,
// since some senders never try again.

func (s *Server) webhook(w http.ResponseWriter, r *http.Request) error {
	reader := s.config.Webhooks[r.PathValue("supplier")]
	if reader == nil {
		return job.NotFound.Errorf("no supplier of that name has a webhook")
	}
	held := share{budget: s.signed}
	defer held.release()
	body, err := held.readBody(w, r, maxBodyBytes, false)
	if err != nil {
		return err
	}
	hook, err := reader.Parse(r.Header, body, time.Now())
	if err == nil && hook.Report.Finding != "" {
		err = s.config.Ledger.Report(context.WithoutCancel(r.Context()), hook)
	}
	if err != nil {
		return err
	}
	return answer(w, http.StatusOK, &struct{}{})
}

func (s *Server) event(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("source")
	source := s.config.Sources[name]
	if source == nil {
		return job.NotFound.Errorf("there is no such source")
	}
	held := share{budget: s.signed}
	defer held.release()
	body, err := held.readBody(w, r, maxBodyBytes, false)
	if err != nil {
		return err
	}
	event, err := source.Parse(r.Header, body, time.Now())
	if err != nil {
		return err
	}
	intake := events.Intake{Ledger: s.config.Ledger, Producer: s.config.Producer}
	outcome, err := intake.Receive(context.WithoutCancel(r.Context()), source.Tenant, name, event)
	if err != nil {
		return err
	}
	return answer(w, http.StatusOK, &outcome)
}
