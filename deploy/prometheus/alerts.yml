# docs/operations.md says what to do about each.
groups:
  - name: archive-restore
    rules:
      - alert: ArchiveRestoreStalled
        expr: time() - archive_restore_last_commit_timestamp_seconds > 900 and archive_restore_jobs > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A job has committed nothing for 20 minutes.

      - alert: ArchiveRestoreManyRejections
        expr: |
          sum without (cause) (delta(archive_restore_rejected_scans[1h]))
            > clamp_min(0.05 * delta(archive_restore_scans[1h]), 10)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than ten of the last hour's scans were rejected, and more than one for every twenty taken.

      - alert: ArchiveRestoreWorkerChurn
        expr: |
          (sum(increase(archive_restore_retries_total{reason="worker"}[30m])) or vector(0))
            + (sum(increase(sum by (instance, WorkerId) (ray_tasks{IsRetry="1"})[30m:1m])) or vector(0)) > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Work was begun again more than 20 times in half an hour, after its worker died.

      - alert: ArchiveRestoreNoRecentIngest
        expr: time() - (archive_restore_last_ingest_timestamp_seconds > 0) > 7 * 86400
        labels: {severity: info}
        annotations:
          summary: No scan has come in for a week.

      - alert: ArchiveRestoreUnwatched
        expr: up{job="archive"} == 0 or archive_restore_archive_readable == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The exporter is down or cannot read the archive, so the other alerts are blind.
