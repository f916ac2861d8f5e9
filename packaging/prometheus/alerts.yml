# Example alerts for the output of agentfs metrics. See docs/monitoring.md.
groups:
  - name: agentfs
    rules:
      - alert: AgentfsUnsavedTooLong
        expr: agentfs_mount_unsaved_age_seconds > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Work in {{ $labels.mount_point }} is not reaching the store."
      - alert: AgentfsDisplaced
        expr: agentfs_mount_displaced == 1
        labels: {severity: critical}
        annotations:
          summary: "Another writer has taken over session {{ $labels.session }}."
      - alert: AgentfsMountDown
        expr: agentfs_mount_state{state=~"dead|unresponsive"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The daemon of {{ $labels.mount_point }} is {{ $labels.state }}."
      - alert: AgentfsWorkAbandoned
        expr: agentfs_abandoned_items > 0
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "A dead daemon left a {{ $labels.kind }}; run agentfs drain."
      - alert: AgentfsFilesSalvaged
        expr: agentfs_salvaged_directories > 0
        labels: {severity: warning}
        annotations:
          summary: "Salvaged files are in no store; agentfs status says where."
      - alert: AgentfsStagingDiskLow
        expr: agentfs_mount_staging_disk_free_bytes < 512 * 1024 * 1024 and agentfs_mount_read_only == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The state directory of {{ $labels.mount_point }} is nearly out of space."
      - alert: AgentfsCredentialsExpired
        expr: agentfs_mount_credentials_left_seconds < 0 and agentfs_mount_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The credentials of {{ $labels.mount_point }} have expired, and were not renewed."
      - alert: AgentfsStoreRetries
        expr: >-
          rate(agentfs_mount_retries_total[5m]) > 0.1 *
          sum without (verb) (rate(agentfs_mount_requests_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the requests of {{ $labels.mount_point }} are retries."
      - alert: AgentfsStoreSlow
        expr: >-
          histogram_quantile(0.9,
          sum by (store, le) (rate(agentfs_mount_request_duration_seconds_bucket{verb!="put"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the requests to {{ $labels.store }} take over a second."
      - alert: AgentfsSandboxOutOfMemory
        expr: increase(agentfs_sandbox_oom_kills_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "Sandbox {{ $labels.sandbox }} ran out of memory."
      - alert: AgentfsSweepFailed
        expr: agentfs_sweep_ok == 0
        labels: {severity: warning}
        annotations:
          summary: "The last sweep of {{ $labels.store }} failed."
      - alert: AgentfsSweepOverdue
        expr: time() - agentfs_sweep_last_run_timestamp_seconds > 2 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.store }} has not been swept for two days."
      - alert: AgentfsMetricsStale
        expr: time() - agentfs_metrics_timestamp_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "The textfile of agentfs metrics is no longer being written."
