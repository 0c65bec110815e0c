// Package tokens makes, checks and revokes the bearer tokens of the API and the console.
package tokens

import (
	"slices"

	"github.com/onceward/onceward/dedupe/job"
)

// Role is what a token may do, besides reading its tenant's jobs.
type Role string

// The roles. None includes another.
const (
	Submit  Role = "submit"  // submit and cancel jobs
	Approve Role = "approve" // give and revoke approvals
	Operate Role = "operate" // cancel, resolve, resume and look up jobs; with all tenants, pause suppliers
)

// Roles lists every role.
var Roles = []Role{Submit, Approve, Operate}

const maxNameBytes = 100

// Principal is who holds a token. The zero Principal may do nothing.
type Principal struct {
	Name       string `json:"name"` // shown in the history of what it does
	Tenant     string `json:"tenant,omitzero"`
	AllTenants bool   `json:"all_tenants,omitzero"`
	Roles      []Role `json:"roles"`
}

// Has reports whether the principal has any of the roles.
func (p Principal) Has(roles ...Role) bool {
	return slices.ContainsFunc(p.Roles, func(role Role) bool { return slices.Contains(roles, role) })
}

// Require returns job.Forbidden unless the principal has one of the roles.
func (p Principal) Require(roles ...Role) error {
	if p.Has(roles...) {
		return nil
	}
	names := string(roles[0])
	for _, role := range roles[1:] {
		names += " or " + string(role)
	}
	return job.Forbidden.Errorf("this needs a token with the role %s", names)
}

func (p Principal) validate() error {
	switch {
	case p.Name == "" || !job.ValidText(p.Name, maxNameBytes):
		return job.Invalid.Errorf("a token needs a name of 1 to %d bytes of UTF-8", maxNameBytes)
	case p.AllTenants == (p.Tenant != ""):
		return job.Invalid.Errorf("a token is either for one tenant or for all tenants")
	case !p.AllTenants && !job.ValidName(p.Tenant):
		return job.Invalid.Errorf("a tenant's name is 1 to 64 letters, digits, - or _")
	case len(p.Roles) == 0 || slices.ContainsFunc(p.Roles, func(role Role) bool { return !slices.Contains(Roles, role) }):
		return job.Invalid.Errorf("a token needs one or more of the roles submit, approve and operate")
	case p.AllTenants && p.Has(Submit):
		return job.Invalid.Errorf("a token for all tenants cannot submit, because a job belongs to one tenant")
	}
	return nil
}
