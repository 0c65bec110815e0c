package api

import (
	"net/http"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/events"
	"github.com/onceward/onceward/internal/tokens"
)

func (s *Server) act(verb job.Verb) tokenHandler {
	return withBody(s, func(r *http.Request, p tokens.Principal, action job.Action) (*job.Job, error) {
		id, err := pathID(r)
		if err != nil {
			return nil, err
		}
		return s.config.Operations.Act(r.Context(), p, id, verb, action)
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
		if err := decodeStrict(text, &body); err != nil {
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
