package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/story"
	"github.com/onceward/onceward/internal/tokens"
)

type tokenCmd struct {
	Create tokenCreateCmd `cmd:"" help:"Print a new token. It cannot be read again."`
	List   tokenListCmd   `cmd:"" help:"List the tokens, without their secrets."`
	Revoke tokenRevokeCmd `cmd:"" help:"End a token."`
}

func (f *databaseFlags) withTokens(ctx context.Context, body func(*tokens.Store) error) error {
	ledger, err := f.openLedger(ctx, &config.Config{}, nil)
	if err != nil {
		return err
	}
	defer ledger.Close()
	return body(tokens.New(ledger.DB()))
}

type tokenCreateCmd struct {
	databaseFlags
	Name       string        `required:"" placeholder:"NAME" help:"Who holds it; shown in the history of what it does."`
	Tenant     string        `placeholder:"TENANT" help:"The tenant whose jobs it sees."`
	AllTenants bool          `help:"See every tenant's jobs, instead of --tenant."`
	Role       []tokens.Role `required:"" enum:"submit,approve,operate" help:"What it may do besides reading: ${enum}. May be repeated."`
}

func (c *tokenCreateCmd) Run(ctx context.Context) error {
	if c.AllTenants == (c.Tenant != "") {
		return errors.New("give either --tenant NAME or, for an operator, --all-tenants")
	}
	return c.withTokens(ctx, func(store *tokens.Store) error {
		secret, err := store.Create(ctx, tokens.Principal{Name: c.Name, Tenant: c.Tenant, AllTenants: c.AllTenants, Roles: c.Role})
		if err == nil {
			_, err = fmt.Println(secret)
		}
		return err
	})
}

type tokenListCmd struct {
	databaseFlags
	JSON bool `help:"Print one JSON object."`
}

func (c *tokenListCmd) Run(ctx context.Context) error {
	return c.withTokens(ctx, func(store *tokens.Store) error {
		list, err := store.List(ctx)
		if err != nil {
			return err
		}
		return (&clientFlags{JSON: c.JSON}).print(func(p *printer) error {
			p.object(map[string][]tokens.Token{"tokens": list})
			p.row("ID", "NAME", "TENANT", "ROLES", "CREATED", "REVOKED")
			for _, token := range list {
				p.row(tokenRow(token)...)
			}
			return nil
		})
	})
}

func tokenRow(token tokens.Token) []string {
	tenant, revoked := token.Tenant, ""
	if token.AllTenants {
		tenant = "(all)"
	}
	if !token.RevokedAt.IsZero() {
		revoked = story.Time(token.RevokedAt)
	}
	var roles []string
	for _, role := range token.Roles {
		roles = append(roles, string(role))
	}
	return []string{token.ID, token.Name, tenant, strings.Join(roles, ","), story.Time(token.CreatedAt), revoked}
}

type tokenRevokeCmd struct {
	databaseFlags
	Token string `arg:"" name:"id-or-name" help:"The token's ID or name, from onceward token list."`
}

func (c *tokenRevokeCmd) Run(ctx context.Context) error {
	return c.withTokens(ctx, func(store *tokens.Store) error {
		if err := store.Revoke(ctx, c.Token); err != nil {
			return err
		}
		fmt.Printf("Revoked. Every process refuses the token within %s.\n", tokens.MaxStale)
		return nil
	})
}
