# promtool test rules alerts-test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a job that stops committing is stalled; a busy one and an idle archive are not
    interval: 1m
    input_series:
      - {series: 'archive_restore_jobs{instance="stuck"}', values: 1x60}
      - {series: 'archive_restore_last_commit_timestamp_seconds{instance="stuck"}', values: 0+60x10 600x49}
      - {series: 'archive_restore_jobs{instance="busy"}', values: 1x60}
      - {series: 'archive_restore_last_commit_timestamp_seconds{instance="busy"}', values: 0+60x60}
      - {series: 'archive_restore_jobs{instance="idle"}', values: 0x60}
      - {series: 'archive_restore_last_commit_timestamp_seconds{instance="idle"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 28m, alertname: ArchiveRestoreStalled, exp_alerts: []}
      - eval_time: 35m
        alertname: ArchiveRestoreStalled
        exp_alerts:
          - exp_labels: {instance: stuck, severity: critical}
            exp_annotations: {summary: A job has committed nothing for 20 minutes.}

  - name: rejections count as a share of what came in
    interval: 1m
    input_series:
      - {series: 'archive_restore_scans{instance="bad"}', values: 0+10x70}
      - {series: 'archive_restore_rejected_scans{instance="bad", cause="format"}', values: 0+1x70}
      - {series: 'archive_restore_scans{instance="large"}', values: 0+100x70}
      - {series: 'archive_restore_rejected_scans{instance="large", cause="format"}', values: 0+1x70}
      - {series: 'archive_restore_scans{instance="old"}', values: 100x70}
      - {series: 'archive_restore_rejected_scans{instance="old", cause="format"}', values: 90x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: ArchiveRestoreManyRejections
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: More than ten of the last hour's scans were rejected, and more than one for every twenty taken.

  - name: retries by Ray and by the driver add up, and lost races to commit are none
    interval: 1m
    input_series:
      - {series: 'archive_restore_retries_total{reason="commit"}', values: 0+50x90}
      - {series: 'archive_restore_retries_total{reason="worker"}', values: 0+0.5x90}
      - {series: 'ray_tasks{IsRetry="0", State="FINISHED"}', values: 0+50x90}
      - {series: 'ray_tasks{IsRetry="1", State="FINISHED"}', values: 0x40 0+0.5x50}
    alert_rule_test:
      - {eval_time: 40m, alertname: ArchiveRestoreWorkerChurn, exp_alerts: []}
      - eval_time: 80m
        alertname: ArchiveRestoreWorkerChurn
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Work was begun again more than 20 times in half an hour, after its worker died.

  - name: a week without scans, where the last time is known
    interval: 1m
    input_series:
      - {series: 'archive_restore_last_ingest_timestamp_seconds{instance="quiet"}', values: 60x10200}
      - {series: 'archive_restore_last_ingest_timestamp_seconds{instance="unknown"}', values: 0x10200}
    alert_rule_test:
      - {eval_time: 6d, alertname: ArchiveRestoreNoRecentIngest, exp_alerts: []}
      - eval_time: 7d1h
        alertname: ArchiveRestoreNoRecentIngest
        exp_alerts:
          - exp_labels: {instance: quiet, severity: info}
            exp_annotations: {summary: No scan has come in for a week.}

  - name: an exporter that is down
    interval: 1m
    input_series:
      - {series: 'up{job="archive"}', values: 1x5 0x30}
      - {series: 'up{job="ray"}', values: 0x35}
    alert_rule_test:
      - {eval_time: 10m, alertname: ArchiveRestoreUnwatched, exp_alerts: []}
      - eval_time: 20m
        alertname: ArchiveRestoreUnwatched
        exp_alerts:
          - exp_labels: {job: archive, severity: warning}
            exp_annotations:
              summary: The exporter is down or cannot read the archive, so the other alerts are blind.
