# docs/operations.md says what to do for each.
groups:
  - name: onceward
    rules:
      - alert: OncewardDown
        expr: absent(onceward_database_up)
        for: 2m
        labels: {severity: page}
        annotations: {summary: No Onceward process answers a scrape.}

      - alert: OncewardDatabaseUnreachable
        expr: max by (instance) (onceward_database_up) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot read PostgreSQL."}

      - alert: OncewardBrokerUnreachable
        expr: max by (instance) (onceward_broker_up) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot reach NATS."}

      - alert: OncewardNoWorker
        expr: max by (supplier) (onceward_fleet_supplier_workers) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No live worker serves {{ $labels.supplier }}."}

      - alert: OncewardPlacedTwice
        expr: sum by (supplier) (increase(onceward_placed_twice_total[1h])) > 0
        labels: {severity: page}
        annotations: {summary: "{{ $labels.supplier }} named two orders for one job."}

      - alert: OncewardBreakerOpen
        expr: max by (supplier) (onceward_fleet_breaker_open) == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.supplier }} keeps failing, so its sends are held back."}

      - alert: OncewardBacklogStuck
        expr: |
          max by (supplier) (onceward_fleet_backlog_jobs + onceward_fleet_due_jobs) > 0
          and max by (supplier) (onceward_fleet_backlog_jobs + onceward_fleet_due_jobs)
            >= max by (supplier) (onceward_fleet_backlog_jobs offset 10m + onceward_fleet_due_jobs offset 10m)
          unless max by (supplier) (onceward_fleet_supplier_paused + onceward_fleet_breaker_open) > 0
        for: 10m
        labels: {severity: page}
        annotations: {summary: "Jobs for {{ $labels.supplier }} wait, and their number is not falling."}

      - alert: OncewardOutcomeUnknown
        expr: max(onceward_fleet_oldest_job_age_seconds{state="outcome_unknown"}) > 600
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: Nobody knows whether a job was placed.}

      - alert: OncewardSuspended
        expr: max by (supplier) (onceward_fleet_jobs{state="suspended"}) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Jobs for {{ $labels.supplier }} are suspended."}

      - alert: OncewardNotificationsLate
        expr: max(onceward_fleet_oldest_notification_age_seconds) > 600
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: A panel has not taken its notifications.}

      - alert: OncewardSupplierPaused
        expr: max by (supplier) (onceward_fleet_supplier_paused) == 1
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.supplier }} has been paused for an hour."}

      - alert: OncewardStillRestored
        expr: max(onceward_fleet_restored) == 1
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: New jobs still start in doubt after a restore.}
