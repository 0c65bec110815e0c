# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a busy, healthy fleet that works off a large file raises nothing
    interval: 1m
    input_series:
      - {series: 'onceward_database_up{instance="a"}', values: 1x9 0 1x80}
      - {series: 'onceward_fleet_supplier_workers{instance="a",supplier="acme"}', values: 2x90}
      - {series: 'onceward_fleet_backlog_jobs{instance="a",supplier="acme"}', values: 90000-1000x90}
      - {series: 'onceward_fleet_due_jobs{instance="a",supplier="acme"}', values: 30x90}
      - {series: 'onceward_fleet_supplier_paused{instance="a",supplier="acme"}', values: 0x90}
      - {series: 'onceward_fleet_breaker_open{instance="a",supplier="acme"}', values: 0x20 1 1 0x70}
      - {series: 'onceward_fleet_oldest_job_age_seconds{instance="a",state="outcome_unknown"}', values: 20x90}
      - {series: 'onceward_fleet_jobs{instance="a",supplier="acme",state="suspended"}', values: 0x90}
      - {series: 'onceward_fleet_restored{instance="a"}', values: 0x90}
      - {series: 'onceward_broker_up{instance="a"}', values: 1x9 0 1x80}
      - {series: 'onceward_fleet_oldest_notification_age_seconds{instance="a"}', values: 5x90}
      - {series: 'onceward_placed_twice_total{instance="a",supplier="acme"}', values: 0x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: nothing is scraped
    alert_rule_test:
      - alertname: OncewardDown
        eval_time: 3m
        exp_alerts: [{exp_labels: {severity: page}, exp_annotations: {summary: No Onceward process answers a scrape.}}]

  - name: each trouble raises one alert, however many processes report it
    interval: 1m
    input_series:
      - {series: 'onceward_database_up{instance="a"}', values: 1x70}
      - {series: 'onceward_database_up{instance="c"}', values: 0x70}
      - {series: 'onceward_fleet_supplier_workers{instance="a",supplier="orphan"}', values: 0x70}
      - {series: 'onceward_fleet_supplier_workers{instance="b",supplier="orphan"}', values: 0x70}
      - {series: 'onceward_placed_twice_total{instance="a",supplier="acme"}', values: 0x60 1x9}
      - {series: 'onceward_fleet_backlog_jobs{instance="a",supplier="acme"}', values: 5x70}
      - {series: 'onceward_fleet_due_jobs{instance="a",supplier="acme"}', values: 0x70}
      - {series: 'onceward_fleet_backlog_jobs{instance="a",supplier="held"}', values: 5+100x70}
      - {series: 'onceward_fleet_due_jobs{instance="a",supplier="held"}', values: 0x70}
      - {series: 'onceward_fleet_supplier_paused{instance="a",supplier="held"}', values: 1x70}
      - {series: 'onceward_fleet_breaker_open{instance="a",supplier="held"}', values: 0x70}
      - {series: 'onceward_fleet_breaker_open{instance="a",supplier="broken"}', values: 1x70}
      - {series: 'onceward_fleet_breaker_open{instance="b",supplier="broken"}', values: 1x70}
      - {series: 'onceward_fleet_oldest_job_age_seconds{instance="a",state="outcome_unknown"}', values: 0+60x70}
      - {series: 'onceward_fleet_jobs{instance="a",supplier="acme",state="suspended"}', values: 3x70}
      - {series: 'onceward_fleet_restored{instance="a"}', values: 1x70}
      - {series: 'onceward_broker_up{instance="a"}', values: 0x70}
      - {series: 'onceward_fleet_oldest_notification_age_seconds{instance="a"}', values: 0+60x70}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="OncewardDatabaseUnreachable",instance="c"}', value: 1}
          - {labels: '{alertname="OncewardNoWorker",supplier="orphan"}', value: 1}
          - {labels: '{alertname="OncewardPlacedTwice",supplier="acme"}', value: 1}
          - {labels: '{alertname="OncewardBreakerOpen",supplier="broken"}', value: 1}
          - {labels: '{alertname="OncewardBacklogStuck",supplier="acme"}', value: 1}
          - {labels: '{alertname="OncewardOutcomeUnknown"}', value: 1}
          - {labels: '{alertname="OncewardSuspended",supplier="acme"}', value: 1}
          - {labels: '{alertname="OncewardSupplierPaused",supplier="held"}', value: 1}
          - {labels: '{alertname="OncewardStillRestored"}', value: 1}
          - {labels: '{alertname="OncewardBrokerUnreachable",instance="a"}', value: 1}
          - {labels: '{alertname="OncewardNotificationsLate"}', value: 1}
