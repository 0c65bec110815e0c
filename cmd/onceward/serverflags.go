package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/stream"
)

type databaseFlags struct {
	DatabaseURL string `placeholder:"URL" help:"PostgreSQL, as postgres://USER:PASSWORD@HOST:5432/DATABASE. Prefer the variable: other users can see a command line."`
}

var errNoDatabase = errors.New("set ONCEWARD_DATABASE_URL to postgres://USER:PASSWORD@HOST:5432/DATABASE, or try `onceward dev`, which needs no set-up")

// openLedger opens the ledger of a configuration, which may be the zero one. Observe may be nil.
func (f *databaseFlags) openLedger(ctx context.Context, settings *config.Config, observe func(dedupe.Observation)) (*dedupe.Ledger, error) {
	if f.DatabaseURL == "" {
		return nil, errNoDatabase
	}
	policies, err := settings.Suppliers.Policies()
	if err != nil {
		return nil, err
	}
	notified := map[string]bool{}
	for tenant := range settings.Notify {
		notified[tenant] = true
	}
	return dedupe.Open(ctx, f.DatabaseURL, dedupe.Options{Policies: policies, Notified: notified, Observe: observe})
}

type configFlags struct {
	Config string `placeholder:"FILE" help:"The YAML file that describes the suppliers."`
}

func (f *configFlags) load() (*config.Config, error) {
	if f.Config == "" {
		return nil, errors.New("set ONCEWARD_CONFIG or --config to the YAML file that describes the suppliers")
	}
	return config.Load(f.Config)
}

type natsFlags struct {
	URL         string `placeholder:"URL" help:"NATS, as nats://HOST:4222; several are joined by commas."`
	Credentials string `placeholder:"FILE" help:"A NATS credentials file."`
	CA          string `name:"ca" placeholder:"FILE" help:"The authorities that NATS's certificate is checked against; turns TLS on."`
	Cert        string `placeholder:"FILE" help:"A client certificate for NATS; turns TLS on."`
	Key         string `placeholder:"FILE" help:"The client certificate's key."`
	Replicas    int    `placeholder:"N" help:"Replicas of the stream, if it must be created. Default: 3 in a cluster, else 1."`
}

func (f *natsFlags) broker() (stream.Config, error) {
	broker := stream.Config{URL: f.URL, Replicas: f.Replicas}
	if f.URL == "" {
		return broker, errors.New("set ONCEWARD_NATS_URL to nats://HOST:4222, a server with JetStream on")
	}
	if f.Replicas < 0 || f.Replicas > 5 {
		return broker, errors.New("--nats-replicas is 1 to 5")
	}
	if (f.Cert == "") != (f.Key == "") {
		return broker, errors.New("--nats-cert and --nats-key go together")
	}
	if f.Credentials != "" {
		// The client reads the file only as it connects, where a wrong path would look like an outage.
		if _, err := os.Stat(f.Credentials); err != nil {
			return broker, fmt.Errorf("--nats-credentials: %w", err)
		}
		broker.Options = append(broker.Options, nats.UserCredentials(f.Credentials))
	}
	if f.CA != "" {
		broker.Options = append(broker.Options, nats.RootCAs(f.CA))
	}
	if f.Cert != "" {
		broker.Options = append(broker.Options, nats.ClientCert(f.Cert, f.Key))
	}
	return broker, nil
}

// fleetFlags are what every member of a fleet is told.
type fleetFlags struct {
	databaseFlags
	configFlags
	NATS natsFlags `embed:"" prefix:"nats-"`
}
