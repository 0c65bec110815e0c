package main

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/producer/client"
)

// clientFlags are the flags of every command that calls the API.
type clientFlags struct {
	URL   string `default:"http://127.0.0.1:8080" help:"Where the API is."`
	Token string `placeholder:"TOKEN" help:"An API token. Prefer the variable: other users can see a command line."`
	JSON  bool   `help:"Print one JSON object."`
}

func (f *clientFlags) connect() (*client.Client, error) {
	if f.Token == "" {
		return nil, errors.New("set ONCEWARD_TOKEN to a token from `onceward token create` or `onceward dev`")
	}
	api, err := client.New(client.Config{URL: f.URL, Token: f.Token})
	if err != nil {
		return nil, fmt.Errorf("check ONCEWARD_URL and ONCEWARD_TOKEN: %w", err)
	}
	return api, nil
}
