global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [../monitoring/alerts.yml]
scrape_configs:
  - job_name: onceward
    dns_sd_configs: # a service's name resolves to all of its containers
      - {names: [api, worker], type: A, port: 8080, refresh_interval: 15s}
