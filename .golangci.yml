version: "2"

run:
  allow-parallel-runners: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling]

  settings:
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
    errorlint:
      errorf: false # %v is how an error is kept out of the chain on purpose.
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true

    # Who may import what, outside tests. A name covers the packages below it unless it ends in "$".
    depguard:
      rules:
        standard-library-only:
          files: ["**/migrations/*.go", "**/dedupe/job/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]

        rules-are-pure:
          files: ["**/dedupe/internal/rules/*.go", "!$test"]
          list-mode: strict
          allow:
            - github.com/onceward/onceward/dedupe/job
            - github.com/cenkalti/backoff/v4
            - bytes
            - cmp
            - crypto/sha256
            - encoding
            - errors
            - fmt
            - hash
            - iter
            - maps
            - math
            - reflect
            - slices
            - sort
            - strconv
            - strings
            - sync
            - time
            - unicode

        ledger:
          files: ["**/dedupe/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/onceward/onceward/dedupe/
            - github.com/onceward/onceward/migrations
            - github.com/onceward/onceward/internal/batch
            - github.com/onceward/onceward/internal/postgres
          deny:
            - { pkg: github.com/onceward/onceward/, desc: the ledger lies below the rest }
            - &no-nats { pkg: github.com/nats-io/, desc: this package works without NATS }

        supplier:
          files: ["**/supplier/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/onceward/onceward/dedupe/job
            - github.com/onceward/onceward/supplier
          deny:
            - { pkg: github.com/onceward/onceward/, desc: a supplier knows only the job types }
            - &no-pgx { pkg: github.com/jackc/, desc: this package works without a database }
            - &no-sql { pkg: database/sql, desc: this package works without a database }
            - *no-nats

        client:
          files: ["**/producer/client/**", "!$test"]
          list-mode: lax
          allow: [github.com/onceward/onceward/dedupe/job]
          deny:
            - { pkg: github.com/onceward/onceward/, desc: panels import the client without the server }
            - *no-pgx
            - *no-sql
            - *no-nats

        outbox:
          files: ["**/producer/outbox/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/onceward/onceward/dedupe/job
            - github.com/onceward/onceward/internal/jobjson
            - github.com/onceward/onceward/producer/client
          deny:
            - { pkg: github.com/onceward/onceward/, desc: the outbox reaches Onceward through the client }
            - *no-nats

        producer:
          files: ["**/producer/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/onceward/onceward/dedupe
            - github.com/onceward/onceward/supplier$
            - github.com/onceward/onceward/internal/
          deny:
            - { pkg: github.com/onceward/onceward/, desc: the producer only accepts and publishes }

        consumer:
          files: ["**/consumer/**", "!$test"]
          deny:
            - { pkg: github.com/onceward/onceward/producer, desc: the consumer takes its jobs from the ledger and the stream }

        libraries-below-services:
          files: ["**/producer/**", "**/consumer/**", "!$test"]
          deny:
            - { pkg: github.com/onceward/onceward/internal/api, desc: imports go downwards }
            - { pkg: github.com/onceward/onceward/internal/console, desc: imports go downwards }
            - { pkg: github.com/onceward/onceward/internal/operations, desc: imports go downwards }

        plumbing:
          files: ["**/internal/{batch,jobjson,postgres,stream,local,testenv}/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/onceward/onceward/dedupe/job
            - github.com/onceward/onceward/migrations
            - github.com/onceward/onceward/internal/batch
            - github.com/onceward/onceward/internal/local
            - github.com/onceward/onceward/internal/postgres
          deny:
            - { pkg: github.com/onceward/onceward/, desc: imports go downwards }

        only-commands-wire:
          files: ["!**/cmd/**", "!**/internal/config/**", "!**/internal/e2e/**", "!$test"]
          deny:
            - { pkg: github.com/onceward/onceward/internal/config, desc: only commands read the configuration }
            - { pkg: github.com/onceward/onceward/cmd, desc: imports go downwards }

        test-support:
          files: ["!**/internal/e2e/**", "!**/*test/*.go", "!$test"]
          deny:
            - { pkg: github.com/onceward/onceward/internal/testenv, desc: it is for tests }
