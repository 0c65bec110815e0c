CREATE TABLE IF NOT EXISTS onceward_outbox (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    idempotency_key text NOT NULL CHECK (octet_length(idempotency_key) BETWEEN 1 AND 255),
    request         json NOT NULL, -- the body of POST /v1/jobs; json, unlike jsonb, keeps it as written
    created_at      timestamptz NOT NULL DEFAULT now(),
    error           text           -- why the row was refused; set it to NULL to try again
);
CREATE INDEX IF NOT EXISTS onceward_outbox_waiting ON onceward_outbox (id) WHERE error IS NULL;
