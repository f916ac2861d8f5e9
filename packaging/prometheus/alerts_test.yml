# For promtool test rules. Each alert is quiet after 30 minutes, and fires after 60.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - series: 'agentfs_mount_unsaved_age_seconds{session="work", mount_point="/w"}'
        values: 3x30 180+60x40
    alert_rule_test:
      - {alertname: AgentfsUnsavedTooLong, eval_time: 30m}
      - alertname: AgentfsUnsavedTooLong
        eval_time: 60m
        exp_alerts:
          - exp_labels: {session: work, mount_point: /w, severity: critical}
            exp_annotations: {summary: "Work in /w is not reaching the store."}
  - interval: 1m
    input_series:
      - series: 'agentfs_mount_displaced{session="work", mount_point="/w"}'
        values: 0x30 1x40
    alert_rule_test:
      - {alertname: AgentfsDisplaced, eval_time: 30m}
      - alertname: AgentfsDisplaced
        eval_time: 60m
        exp_alerts:
          - exp_labels: {session: work, mount_point: /w, severity: critical}
            exp_annotations: {summary: "Another writer has taken over session work."}
  - interval: 1m
    input_series:
      - series: 'agentfs_mount_state{session="work", mount_point="/w", state="mounted"}'
        values: 1x30
      - series: 'agentfs_mount_state{session="work", mount_point="/w", state="dead"}'
        values: _x31 1x40
    alert_rule_test:
      - {alertname: AgentfsMountDown, eval_time: 30m}
      - alertname: AgentfsMountDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {session: work, mount_point: /w, state: dead, severity: critical}
            exp_annotations: {summary: "The daemon of /w is dead."}
  - interval: 1m
    input_series:
      - series: 'agentfs_abandoned_items{kind="journal"}'
        values: 0x10 1x12 0x6 1x40
    alert_rule_test:
      - {alertname: AgentfsWorkAbandoned, eval_time: 30m}
      - alertname: AgentfsWorkAbandoned
        eval_time: 60m
        exp_alerts:
          - exp_labels: {kind: journal, severity: critical}
            exp_annotations: {summary: "A dead daemon left a journal; run agentfs drain."}
  - interval: 1m
    input_series:
      - series: 'agentfs_salvaged_directories'
        values: 0x30 1x40
    alert_rule_test:
      - {alertname: AgentfsFilesSalvaged, eval_time: 30m}
      - alertname: AgentfsFilesSalvaged
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Salvaged files are in no store; agentfs status says where."}
  - interval: 1m
    input_series:
      - series: 'agentfs_mount_staging_disk_free_bytes{session="work", mount_point="/w"}'
        values: 10000000000x30 100000000x40
      - series: 'agentfs_mount_read_only{session="work", mount_point="/w"}'
        values: 0x70
    alert_rule_test:
      - {alertname: AgentfsStagingDiskLow, eval_time: 30m}
      - alertname: AgentfsStagingDiskLow
        eval_time: 60m
        exp_alerts:
          - exp_labels: {session: work, mount_point: /w, severity: warning}
            exp_annotations: {summary: "The state directory of /w is nearly out of space."}
  - interval: 1m
    input_series:
      - series: 'agentfs_mount_credentials_left_seconds{session="work", mount_point="/w"}'
        values: 600-60x70
      - series: 'agentfs_mount_failing{session="work", mount_point="/w"}'
        values: 0x30 1x40
    alert_rule_test:
      - {alertname: AgentfsCredentialsExpired, eval_time: 30m}
      - alertname: AgentfsCredentialsExpired
        eval_time: 60m
        exp_alerts:
          - exp_labels: {session: work, mount_point: /w, severity: critical}
            exp_annotations: {summary: "The credentials of /w have expired, and were not renewed."}
  - interval: 1m
    input_series:
      - series: 'agentfs_mount_retries_total{session="work", mount_point="/w"}'
        values: 0+1x30 60+30x40
      - series: 'agentfs_mount_requests_total{session="work", mount_point="/w", verb="put"}'
        values: 0+100x70
    alert_rule_test:
      - {alertname: AgentfsStoreRetries, eval_time: 30m}
      - alertname: AgentfsStoreRetries
        eval_time: 60m
        exp_alerts:
          - exp_labels: {session: work, mount_point: /w, severity: warning}
            exp_annotations: {summary: "Over a tenth of the requests of /w are retries."}
  - interval: 1m
    input_series:
      - series: 'agentfs_mount_request_duration_seconds_bucket{store="s3://b", verb="get", le="1"}'
        values: 0+100x30 3050+50x40
      - series: 'agentfs_mount_request_duration_seconds_bucket{store="s3://b", verb="get", le="2.5"}'
        values: 0+100x71
      - series: 'agentfs_mount_request_duration_seconds_bucket{store="s3://b", verb="get", le="+Inf"}'
        values: 0+100x71
    alert_rule_test:
      - {alertname: AgentfsStoreSlow, eval_time: 30m}
      - alertname: AgentfsStoreSlow
        eval_time: 60m
        exp_alerts:
          - exp_labels: {store: "s3://b", severity: warning}
            exp_annotations: {summary: "A tenth of the requests to s3://b take over a second."}
  - interval: 1m
    input_series:
      - series: 'agentfs_sandbox_oom_kills_total{sandbox="box"}'
        values: 0x50 1x20
    alert_rule_test:
      - {alertname: AgentfsSandboxOutOfMemory, eval_time: 30m}
      - alertname: AgentfsSandboxOutOfMemory
        eval_time: 60m
        exp_alerts:
          - exp_labels: {sandbox: box, severity: info}
            exp_annotations: {summary: "Sandbox box ran out of memory."}
  - interval: 1m
    input_series:
      - series: 'agentfs_sweep_ok{store="s3://b"}'
        values: 1x30 0x40
    alert_rule_test:
      - {alertname: AgentfsSweepFailed, eval_time: 30m}
      - alertname: AgentfsSweepFailed
        eval_time: 60m
        exp_alerts:
          - exp_labels: {store: "s3://b", severity: warning}
            exp_annotations: {summary: "The last sweep of s3://b failed."}
  - interval: 1m
    input_series:
      - series: 'agentfs_sweep_last_run_timestamp_seconds{store="s3://b"}'
        values: -170000x70
    alert_rule_test:
      - {alertname: AgentfsSweepOverdue, eval_time: 30m}
      - alertname: AgentfsSweepOverdue
        eval_time: 60m
        exp_alerts:
          - exp_labels: {store: "s3://b", severity: warning}
            exp_annotations: {summary: "s3://b has not been swept for two days."}
  - interval: 1m
    input_series:
      - series: 'agentfs_metrics_timestamp_seconds'
        values: 0+60x30 1800x40
    alert_rule_test:
      - {alertname: AgentfsMetricsStale, eval_time: 30m}
      - alertname: AgentfsMetricsStale
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The textfile of agentfs metrics is no longer being written."}
