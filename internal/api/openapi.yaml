openapi: 3.1.0
info:
  title: Onceward
  version: "1"
  description: An accepted job is never lost, and no supplier is made to act on it twice. Only `failed` and `cancelled` mean that a panel may refund.
security: [{token: []}]

paths:
  /v1/jobs:
    post:
      operationId: submit
      summary: Submit a job
      description: Needs the submit role. After a 503 or no answer, repeat the call with the same key.
      parameters:
        - {name: Idempotency-Key, in: header, schema: {type: string}, description: "1 to 255 bytes, bare or quoted. Required unless the body has idempotency_key."}
        - &prefer {name: Prefer, in: header, schema: {type: string, examples: [wait=10]}, description: "Waits up to that many seconds, at most 60, while the job is queued, sending or retrying."}
        - &traceparent {name: traceparent, in: header, schema: {type: string}, description: The W3C trace context to continue.}
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}}
      responses:
        "202":
          description: A new job, stored.
          headers: {Location: {schema: {type: string}}}
          content: &job {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        "200":
          description: The existing job for this key, or for this business key and revision, as it is now.
          headers: {Location: {schema: {type: string}}, Idempotent-Replayed: {schema: {type: string, const: "true"}}}
          content: *job
        default: &problem {$ref: "#/components/responses/Problem"}
    get:
      operationId: list
      summary: List jobs, newest first
      description: Every filter must match. An unknown or empty parameter is refused.
      parameters:
        - {name: id, in: query, schema: {type: array, maxItems: 1000, items: &id {type: string, format: uuid}}}
        - {name: idempotency_key, in: query, schema: {type: array, maxItems: 1000, items: &text {type: string}}}
        - {name: state, in: query, schema: {type: array, items: &state {$ref: "#/components/schemas/State"}}}
        - {name: dispatch_id, in: query, schema: &dispatchID {type: string, pattern: "^[0-9a-f]{32}$"}}
        - {name: supplier_id, in: query, schema: *text}
        - {name: business_key, in: query, schema: *text}
        - {name: supplier, in: query, schema: *text}
        - {name: since, in: query, schema: &time {type: string, format: date-time}, description: Accepted at or after.}
        - {name: until, in: query, schema: *time, description: Accepted before.}
        - {name: metadata, in: query, style: form, explode: true, description: "Each is written metadata.NAME=VALUE.",
           schema: {type: object, propertyNames: {pattern: "^metadata[.]."}, additionalProperties: *text}}
        - {name: ref, in: query, schema: *text, description: "Any one of job ID, idempotency key, dispatch ID, supplier ID and business key."}
        - {name: attention, in: query, schema: {type: string, enum: ["true"]}, description: Only jobs that wait for a person.}
        - {name: order, in: query, schema: {type: string, enum: [oldest]}}
        - {name: include, in: query, schema: {type: string, enum: [payload]}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000}, description: "100, or as many as there are IDs or keys."}
        - {name: cursor, in: query, schema: *text, description: The previous page's next.}
      responses: &page
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}}
        default: *problem
  /v1/jobs/batch:
    post:
      operationId: submitBatch
      summary: Submit up to 1,000 jobs
      description: Needs the submit role. A refused job never fails the others.
      parameters: [*traceparent]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}}
      responses:
        "200": {description: "A result for each job, in order.", content: {application/json: {schema: {$ref: "#/components/schemas/BatchResults"}}}}
        default: *problem
  /v1/jobs/status:
    post:
      operationId: status
      summary: Read up to 1,000 jobs by ID or key
      description: Those that name no job are left out.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/StatusQuestion"}}}}
      responses: *page
  /v1/jobs/{id}:
    parameters: &jobPath [{name: id, in: path, required: true, schema: *id}]
    get:
      operationId: get
      summary: Read a job, with its payload and receipt
      parameters: [*prefer]
      responses: &theJob {"200": {description: The job., content: *job}, default: *problem}
  /v1/jobs/{id}/history:
    parameters: *jobPath
    get:
      operationId: history
      summary: Read a job's events and duplicates
      responses:
        "200": {description: The history., content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}}
        default: *problem
  /v1/jobs/{id}/cancel:
    parameters: *jobPath
    post:
      operationId: cancel
      summary: Withdraw a job
      description: Needs the submit or the operate role. 409 if the job is or may be placed.
      requestBody: &action {content: {application/json: {schema: {$ref: "#/components/schemas/Action"}}}}
      responses: *theJob
  /v1/jobs/{id}/resolve:
    parameters: *jobPath
    post: {operationId: resolve, summary: Record what a person found at the supplier, description: "Needs the operate role, outcome, reason and version.", requestBody: *action, responses: *theJob}
  /v1/jobs/{id}/resume:
    parameters: *jobPath
    post: {operationId: resume, summary: Give a suspended job a fresh budget, description: Needs the operate role and reason., requestBody: *action, responses: *theJob}
  /v1/jobs/{id}/lookup:
    parameters: *jobPath
    post: {operationId: lookup, summary: Have a worker ask the supplier now, description: Needs the operate role., requestBody: *action, responses: *theJob}
  /v1/jobs/{id}/approve:
    parameters: *jobPath
    post: {operationId: approve, summary: Approve exactly this content, description: Needs the approve role and fingerprint., requestBody: *action, responses: *theJob}
  /v1/jobs/{id}/revoke:
    parameters: *jobPath
    post: {operationId: revoke, summary: Withdraw an approval, description: Needs the approve role and reason. 409 once the job is placed., requestBody: *action, responses: *theJob}
  /v1/suppliers:
    get:
      operationId: suppliers
      summary: Read every supplier's state across the fleet
      description: &fleetOperator Needs a token for all tenants with the operate role.
      responses:
        "200": {description: The suppliers., content: {application/json: {schema: {$ref: "#/components/schemas/SupplierList"}}}}
        default: *problem
  /v1/suppliers/{name}/pause:
    parameters: &supplierPath [{name: name, in: path, required: true, schema: *text}]
    post:
      operationId: pauseSupplier
      summary: Stop new sends to a supplier
      description: *fleetOperator
      requestBody: &supplierAction {content: {application/json: {schema: {$ref: "#/components/schemas/SupplierAction"}}}}
      responses: &theSupplier
        "200": {description: The supplier., content: {application/json: {schema: {$ref: "#/components/schemas/SupplierState"}}}}
        default: *problem
  /v1/suppliers/{name}/resume:
    parameters: *supplierPath
    post: {operationId: resumeSupplier, summary: End a pause and close the breaker, description: *fleetOperator, requestBody: *supplierAction, responses: *theSupplier}
  /v1/webhooks/{supplier}:
    parameters: [{name: supplier, in: path, required: true, schema: *text}]
    post:
      operationId: webhook
      summary: A supplier's status report, signed as its configuration says
      security: []
      requestBody: &anyJSON {required: true, content: {application/json: {schema: {}}}}
      responses: {"200": {description: "Stored, now or before."}, default: *problem}
  /v1/events:
    get:
      operationId: refusedEvents
      summary: List the events that could not start a job, newest first
      description: Needs the operate role. At most 1,000, from the last 30 days.
      responses:
        "200": {description: The refusals., content: {application/json: {schema: {$ref: "#/components/schemas/RefusedList"}}}}
        default: *problem
  /v1/events/{source}:
    parameters: [{name: source, in: path, required: true, schema: *text}]
    post:
      operationId: event
      summary: An event that starts jobs, signed as its source's configuration says
      security: []
      requestBody: *anyJSON
      responses:
        "200": {description: "Stored, now or before.", content: {application/json: {schema: {$ref: "#/components/schemas/EventOutcome"}}}}
        default: *problem
  /openapi.json:
    get: {operationId: openapi, summary: This document, security: [], responses: {"200": {description: OpenAPI 3.1.}}}

webhooks:
  notification:
    post:
      operationId: notification
      summary: A job entered a state other than queued, sending and retrying
      description: A Standard Webhook, sent at least once. Keep the one with the highest version.
      security: []
      requestBody: {required: true, content: *job}
      responses: {2XX: {description: Received. Anything else is tried again for three days.}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Problem:
      description: A refusal. A 503 has Retry-After, and leaves it open whether the call took effect.
      content: {application/problem+json: {schema: &error {$ref: "#/components/schemas/Problem"}}}
  schemas:
    State:
      type: string
      enum: [awaiting_approval, queued, sending, retrying, outcome_unknown, suspended, accepted, completed, failed, cancelled]
    Problem:
      type: object
      required: [status, title, detail]
      properties:
        status: &integer {type: integer}
        title: {type: string, enum: [invalid, unauthorized, forbidden, not_found, method_not_allowed, conflict, too_large, key_reused, unavailable]}
        detail: *text
    Request:
      type: object
      additionalProperties: false
      required: [supplier, payload]
      properties:
        idempotency_key: {type: string, description: 1 to 255 bytes. Required in a batch.}
        supplier: *text
        operation: *text
        params: &labels {type: object, maxProperties: 32, additionalProperties: *text}
        payload: {type: object, description: At most 256 KiB and 64 levels.}
        business_key: *text
        revision: {type: integer, minimum: 1}
        requires_approval: &boolean {type: boolean}
        run_at: *time
        expires_at: *time
        priority: &priority {type: string, enum: [high, normal, low]}
        metadata: *labels
        traceparent: *text
    Batch:
      type: object
      additionalProperties: false
      required: [jobs]
      properties:
        jobs: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Request"}}
    BatchResults:
      type: object
      required: [results]
      properties:
        results: {type: array, items: {$ref: "#/components/schemas/Result"}}
    Result:
      type: object
      required: [status]
      properties: {status: *integer, job: {$ref: "#/components/schemas/Job"}, error: *error}
    Job:
      type: object
      required: [id, state, version, tenant, idempotency_key, supplier, dispatch_id, fingerprint, attempts, created_at, updated_at]
      properties:
        id: *id
        state: *state
        version: *integer
        tenant: *text
        idempotency_key: *text
        supplier: *text
        dispatch_id: *dispatchID
        fingerprint: &fingerprint {type: string, pattern: "^[0-9a-f]{64}$"}
        attempts: *integer
        created_at: *time
        updated_at: *time
        supplier_id: *text
        supplier_status: *text
        result: {type: object}
        reason: *text
        owner: *text
        flag: {type: string, enum: [overdue, review]}
        in_doubt: {type: boolean, description: Some attempt may have been acted on.}
        last_sent_at: *time
        next_attempt_at: *time
        next_check_at: *time
        approval: {$ref: "#/components/schemas/Approval"}
        superseded_by: *id
        source_event_id: *text
        placed_twice: *boolean
        trace_id: *text
        operation: *text
        params: *labels
        business_key: *text
        revision: *integer
        requires_approval: *boolean
        run_at: *time
        expires_at: *time
        priority: *priority
        metadata: *labels
        payload: {type: object}
        receipt: &receipt {$ref: "#/components/schemas/Receipt"}
    Approval:
      type: object
      required: [by, at, fingerprint]
      properties: {by: *text, at: *time, fingerprint: *fingerprint, valid_until: *time}
    Receipt:
      type: object
      required: [body]
      properties: {status: *integer, body: *text}
    Page:
      type: object
      required: [jobs]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        next: *text
    StatusQuestion:
      type: object
      additionalProperties: false
      properties: {ids: {type: array, items: *id}, idempotency_keys: {type: array, items: *text}}
    Action:
      type: object
      additionalProperties: false
      properties:
        reason: *text
        version: {type: integer, description: The version that the person saw. Another is 409.}
        dry_run: {type: boolean, description: "Answer with the job as it would be, and change nothing."}
        outcome: {type: string, enum: [placed, not_placed, completed, failed]}
        supplier_id: *text
        fingerprint: *fingerprint
        valid_until: *time
    History:
      type: object
      required: [events, duplicates]
      properties:
        events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        duplicates: {type: array, items: {$ref: "#/components/schemas/Duplicate"}}
    Event:
      type: object
      required: [at, kind, actor]
      properties:
        at: *time
        kind: *text
        actor: *text
        state: *state
        detail: *text
        attempt: *integer
        worker: *text
        started_at: *time
        allowed_by: {type: string, enum: [first, not_executed, dedupe_window, absence_proof, operator]}
        outcome: {type: string, enum: [placed, exists, not_executed, denied, rejected, unclear]}
        answer: *receipt
    Duplicate:
      type: object
      required: [cause, count, first_at, last_at]
      properties:
        cause: {type: string, enum: [client_retry, same_business_key, event_redelivery, queue_redelivery, supplier_resend, operator_resend, webhook_redelivery, lookalike]}
        count: *integer
        first_at: *time
        last_at: *time
        last_by: *text
        jobs: {type: array, items: *id}
    SupplierAction:
      type: object
      additionalProperties: false
      properties: {reason: *text}
    SupplierList:
      type: object
      required: [suppliers]
      properties:
        suppliers: {type: array, items: {$ref: "#/components/schemas/SupplierState"}}
    SupplierState:
      type: object
      required: [name, paused, breaker_open, workers, jobs]
      properties:
        name: *text
        owner: *text
        paused: *boolean
        paused_by: *text
        pause_reason: *text
        breaker_open: *boolean
        next_probe_at: *time
        workers: *integer
        jobs: {type: object, propertyNames: *state, additionalProperties: *integer}
    EventOutcome:
      type: object
      required: [event_id, jobs, refused]
      properties:
        event_id: *text
        jobs: {type: array, items: {$ref: "#/components/schemas/StartedJob"}}
        refused: {type: array, items: {$ref: "#/components/schemas/Refusal"}}
    StartedJob:
      type: object
      required: [job, id, idempotency_key, fingerprint]
      properties: {job: *text, id: *id, idempotency_key: *text, fingerprint: *fingerprint}
    Refusal:
      type: object
      required: [cause]
      properties: {job: *text, cause: *text}
    RefusedList:
      type: object
      required: [events]
      properties:
        events: {type: array, items: {$ref: "#/components/schemas/RefusedEvent"}}
    RefusedEvent:
      type: object
      required: [received_at, tenant, source, event_id, cause]
      properties: {received_at: *time, tenant: *text, source: *text, event_id: *text, job: *text, cause: *text}
