global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: archive  # `archive-restore metrics`
    file_sd_configs:
      - files: [targets/archive*.json]

  - job_name: ray  # each node's agent, for the driver and the workers
    authorization:
      credentials_file: ../secrets/ray_token
    file_sd_configs:
      - files: [targets/ray*.json]
    dns_sd_configs:  # Compose's nodes, however many there are
      - {names: [ray-head, ray-worker], type: A, port: 8080}
    metric_relabel_configs:
      - source_labels: [__name__]
        regex: ray_archive_restore_.+|ray_tasks|ray_resources
        action: keep
      - source_labels: [__name__]  # Ray puts its own name before every metric's
        regex: ray_(archive_restore_.+)
        target_label: __name__
