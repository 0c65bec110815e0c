-- +goose Up

CREATE TABLE onceward.tokens (
    hash       bytea PRIMARY KEY,        -- SHA-256 of the secret, which is random and so needs no slow hash
    id         text NOT NULL UNIQUE,
    name       text NOT NULL,
    tenant     text COLLATE "C",         -- NULL: all tenants
    roles      text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- Verified events from sources. One that started jobs stays for ever, as their keys do.
CREATE TABLE onceward.events (
    received_at timestamptz NOT NULL,
    tenant      text COLLATE "C" NOT NULL,
    source      text COLLATE "C" NOT NULL,
    event_id    text COLLATE "C" NOT NULL,
    plan        bytea, -- the jobs that the first delivery asked for, until they have been submitted
    started     jsonb, -- the key and fingerprint of each job that it started
    refusals    jsonb,
    PRIMARY KEY (tenant, source, event_id)
);
CREATE INDEX events_refused ON onceward.events (received_at) WHERE refusals IS NOT NULL;
CREATE INDEX events_jobless ON onceward.events (tenant, source, received_at) WHERE started IS NULL;
