-- +goose Up

-- There are no foreign keys: one transaction writes a job's rows together, and checking them costs a tenth of the throughput.

CREATE TABLE onceward.installation (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    salt           bytea NOT NULL,
    restored_since timestamptz -- while set, new jobs start in doubt
);
INSERT INTO onceward.installation (salt) VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()));

-- What was submitted. Only retention changes a row, by removing its payload.
CREATE TABLE onceward.jobs (
    id           uuid PRIMARY KEY,
    dispatch_id  uuid NOT NULL UNIQUE, -- a keyed hash of (tenant, key), so this also makes that pair unique
    created_at   timestamptz NOT NULL,
    likeness     bigint NOT NULL,      -- the hour, and a hash of tenant and content: finds lookalikes
    revision     integer NOT NULL,     -- zero without a business key
    tenant       text COLLATE "C" NOT NULL,
    key          text COLLATE "C" NOT NULL,
    supplier     text COLLATE "C" NOT NULL,
    operation    text COLLATE "C" NOT NULL,
    submitted_by text NOT NULL,
    fingerprint  bytea NOT NULL,
    payload      bytea,
    trace        bytea,                -- trace ID, span ID and flags
    options      bytea,                -- JSON: params, priority, times
    metadata     jsonb,
    business_key text COLLATE "C",
    alias_of     uuid                  -- this key met an existing business key and stands for that job; it has no inbox row
);
-- +goose StatementBegin
DO $$ BEGIN
    ALTER TABLE onceward.jobs ALTER payload SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN -- a server built without lz4 keeps its slower default
END $$;
-- +goose StatementEnd
CREATE UNIQUE INDEX jobs_business_key ON onceward.jobs (business_key, tenant, supplier, operation, revision) WHERE business_key IS NOT NULL;
CREATE INDEX jobs_likeness ON onceward.jobs (likeness);
CREATE INDEX jobs_metadata ON onceward.jobs USING gin (metadata jsonb_path_ops) WHERE metadata IS NOT NULL;

-- Where each job stands. Finished jobs move to their own partition, so the one that workers churn stays small.
CREATE TABLE onceward.inbox (
    id           uuid NOT NULL,
    updated_at   timestamptz NOT NULL,
    last_sent_at timestamptz,
    due_at       timestamptz,
    deadline     timestamptz,
    seq          integer NOT NULL,  -- rises with every write, and guards it
    version      integer NOT NULL,
    attempts     integer NOT NULL,
    work         smallint NOT NULL, -- at due_at: 1-3 await the message, 4-6 send (by priority), 7 end the lease, 8 ask
    finished     boolean NOT NULL,
    in_doubt     boolean NOT NULL,
    attention    boolean NOT NULL,
    tenant       text COLLATE "C" NOT NULL,
    supplier     text COLLATE "C" NOT NULL,
    state        text COLLATE "C" NOT NULL,
    supplier_id  text COLLATE "C",
    facts        bytea              -- JSON; see rules.Facts
) PARTITION BY LIST (finished);

CREATE TABLE onceward.inbox_open PARTITION OF onceward.inbox (
    PRIMARY KEY (id),
    CONSTRAINT work_has_a_time CHECK ((work = 0) = (due_at IS NULL)),
    CONSTRAINT state_fits_the_facts CHECK (CASE state
        WHEN 'queued' THEN NOT in_doubt
        WHEN 'sending' THEN work = 7
        WHEN 'retrying' THEN true
        WHEN 'outcome_unknown' THEN in_doubt AND work NOT BETWEEN 1 AND 6
        ELSE state = ANY ('{awaiting_approval,suspended,accepted,completed,failed,cancelled}') AND NOT in_doubt AND work NOT BETWEEN 1 AND 6
    END)
) FOR VALUES IN (false)
WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX inbox_due ON onceward.inbox_open (supplier, work, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX inbox_deadline ON onceward.inbox_open (supplier, deadline) WHERE deadline IS NOT NULL;
CREATE INDEX inbox_waiting ON onceward.inbox_open (state, id) WHERE state <> 'queued' AND state <> 'sending';

CREATE TABLE onceward.inbox_finished PARTITION OF onceward.inbox (
    PRIMARY KEY (id),
    CONSTRAINT finished_is_certain CHECK (state = ANY ('{completed,failed,cancelled}') AND work = 0 AND NOT in_doubt)
) FOR VALUES IN (true)
WITH (autovacuum_analyze_scale_factor = 0.01); -- lists are planned by these statistics
-- Without the ID, equal keys are stored once: a few bytes a job let lists find a rare state, supplier or tenant.
CREATE INDEX inbox_kinds ON onceward.inbox_finished (state, supplier, tenant);

CREATE INDEX inbox_supplier_id ON onceward.inbox (supplier_id) WHERE supplier_id IS NOT NULL;
CREATE INDEX inbox_attention ON onceward.inbox (id) WHERE attention;

-- What happened after submission. The attempt in flight is in the inbox until it ends.
CREATE TABLE onceward.history (
    job_id     uuid NOT NULL,
    at         timestamptz NOT NULL,
    started_at timestamptz,
    position   integer NOT NULL,
    attempt    integer NOT NULL,
    status     smallint,
    kind       text NOT NULL,
    actor      text NOT NULL,
    state      text NOT NULL,
    basis      text NOT NULL,
    outcome    text NOT NULL,
    detail     text NOT NULL,
    answer     bytea
);
CREATE INDEX history_job ON onceward.history (job_id);

-- One row per job and cause, however many duplicates there are.
CREATE TABLE onceward.duplicates (
    job_id   uuid NOT NULL,
    count    bigint NOT NULL,
    first_at timestamptz NOT NULL,
    last_at  timestamptz NOT NULL,
    cause    text COLLATE "C" NOT NULL,
    last_by  text NOT NULL,
    PRIMARY KEY (job_id, cause)
);

-- Signed status reports. One that names no known job keeps its content until the job's supplier ID is stored,
-- or the job, which a restore lost, is submitted again.
CREATE TABLE onceward.reports (
    id          uuid PRIMARY KEY, -- a hash of the supplier and the event's ID
    received_at timestamptz NOT NULL,
    job_id      uuid,
    repeats     integer NOT NULL DEFAULT 0,
    supplier    text COLLATE "C" NOT NULL,
    supplier_id text COLLATE "C",
    dispatch_id text COLLATE "C",
    report      bytea
);
CREATE INDEX reports_lost ON onceward.reports (dispatch_id) WHERE job_id IS NULL;
CREATE INDEX reports_early ON onceward.reports (supplier_id) WHERE job_id IS NULL;
CREATE INDEX reports_age ON onceward.reports (received_at);

-- What panels are yet to be told.
CREATE TABLE onceward.notifications (
    job_id     uuid NOT NULL,
    created_at timestamptz NOT NULL,
    due_at     timestamptz NOT NULL,
    version    integer NOT NULL,
    attempts   integer NOT NULL DEFAULT 0,
    tenant     text COLLATE "C" NOT NULL,
    body       bytea NOT NULL,
    PRIMARY KEY (job_id, version)
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 5000);
CREATE INDEX notifications_due ON onceward.notifications (tenant, due_at);

-- Pause, breaker and limits, per supplier.
CREATE TABLE onceward.gates (
    supplier text COLLATE "C" PRIMARY KEY,
    seq      bigint NOT NULL,
    gate     bytea NOT NULL -- JSON; see rules.Gate
) WITH (fillfactor = 20);

CREATE TABLE onceward.workers (
    name      text PRIMARY KEY,
    seen_at   timestamptz NOT NULL,
    suppliers text[] NOT NULL
);

-- Counts. Each transaction appends its differences, which contends with nobody; they are folded into the two tables below.
CREATE TABLE onceward.count_log (
    at       timestamptz NOT NULL,
    n        bigint NOT NULL,
    tenant   text COLLATE "C" NOT NULL,
    supplier text COLLATE "C" NOT NULL,
    name     text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

CREATE TABLE onceward.counts ( -- per tenant with supplier '', and per supplier with tenant ''
    tenant   text COLLATE "C" NOT NULL,
    supplier text COLLATE "C" NOT NULL,
    name     text COLLATE "C" NOT NULL,
    n        bigint NOT NULL,
    PRIMARY KEY (tenant, supplier, name)
) WITH (fillfactor = 50);

CREATE TABLE onceward.minute_counts ( -- per tenant, and for all with tenant ''; kept for two days
    tenant text COLLATE "C" NOT NULL,
    minute timestamptz NOT NULL,
    name   text COLLATE "C" NOT NULL,
    n      bigint NOT NULL,
    PRIMARY KEY (tenant, minute, name)
) WITH (fillfactor = 70);

-- Fails the transaction when a guarded write missed a row, so that it can be sent together with its COMMIT.
-- +goose StatementBegin
CREATE FUNCTION onceward.expect_rows(written bigint, expected bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF written <> expected THEN
        RAISE serialization_failure USING MESSAGE = 'onceward lost a race and will read again';
    END IF;
END
$$;
-- +goose StatementEnd
