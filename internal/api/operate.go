package api

import (
	"net/http"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/events"
	"github.com/onceward/onceward/internal/jobjson"
	"github.com/onceward/onceward/internal/tokens"
)

// jobAction is the body of a call that acts on a job. To a caller a fingerprint is opaque text.
type jobAction struct {
	job.Action
	Fingerprint string `json:"fingerprint,omitzero"`
}

// action gives text that cannot be a fingerprint one that no job has, so that it is refused like any other wrong one.
func (body jobAction) action() job.Action {
	action := body.Action
	if body.Fingerprint == "" {
		return action
	}
	if err := action.Fingerprint.UnmarshalText([]byte(body.Fingerprint)); err != nil || action.Fingerprint == (job.Fingerprint{}) {
		action.Fingerprint = job.Fingerprint{1}
	}
	return action
}

func (s *Server) act(verb job.Verb) tokenHandler {
	return withBody(s, func(r *http.Request, p tokens.Principal, body jobAction) (*job.Job, error) {
		id, err := pathID(r)
		if err != nil {
			return nil, err
		}
		return s.config.Operations.Act(r.Context(), p, id, verb, body.action())
	})
}

// supplierAction is the body of a call that pauses or resumes a supplier.
type supplierAction struct {
	Reason string `json:"reason,omitzero"`
}

func (s *Server) pause(r *http.Request, p tokens.Principal, action supplierAction) (*job.SupplierState, error) {
	state, err := s.config.Operations.Pause(r.Context(), p, r.PathValue("name"), action.Reason)
	return &state, err
}

func (s *Server) resume(r *http.Request, p tokens.Principal, _ supplierAction) (*job.SupplierState, error) {
	state, err := s.config.Operations.Resume(r.Context(), p, r.PathValue("name"))
	return &state, err
}

func (s *Server) suppliers(r *http.Request, p tokens.Principal, _ struct{}) (*job.SupplierList, error) {
	all, err := s.config.Operations.Suppliers(r.Context(), p)
	var list job.SupplierList
	for _, supplier := range all {
		list.Suppliers = append(list.Suppliers, supplier.SupplierState)
	}
	return &list, err
}

type refusedList struct {
	Events []events.Refused `json:"events"`
}

func (s *Server) refusedEvents(r *http.Request, p tokens.Principal, _ struct{}) (*refusedList, error) {
	refused, err := s.config.Operations.RefusedEvents(r.Context(), p)
	return &refusedList{refused}, err
}

// withBody makes a handler of a function from a call's body to its answer.
func withBody[Body, Answer any](s *Server, call func(*http.Request, tokens.Principal, Body) (*Answer, error)) tokenHandler {
	return func(w http.ResponseWriter, r *http.Request, p tokens.Principal) error {
		held := share{budget: s.reads}
		defer held.release()
		text, err := held.readBody(w, r, maxBodyBytes, true)
		if err != nil {
			return err
		}
		var body Body
		if err := jobjson.ReadStrict(text, &body); err != nil {
			return err
		}
		result, err := call(r, p, body)
		if err != nil {
			return err
		}
		defer held.beginTransfer(w).end()
		return answer(w, http.StatusOK, result)
	}
}
