groups:
  - name: trestle
    rules:
      - alert: TrestleDown
        expr: up{job="trestle"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: TrestleNoActiveMember
        expr: max by (group) (trestle_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Every member of {{ $labels.group }} is a standby. Check its database."

      - alert: TrestleCommitFailed
        expr: increase(trestle_commit_failures_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A write to the store of {{ $labels.instance }} failed. See its log."

      - alert: TrestleSlowCommits
        expr: histogram_quantile(0.99, rate(trestle_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits at {{ $labels.instance }} take {{ $value | humanizeDuration }}, and every acknowledgement waits for one."

      - alert: TrestleDiskAtReserve
        expr: trestle_disk_low == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses messages that it would have to store. Consume or purge some, or free space."

      - alert: TrestleDiskFilling
        expr: predict_linear(trestle_disk_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full within four hours."

      - alert: TrestleLinkDown
        expr: trestle_link_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Bridge {{ $labels.bridge }} is down at {{ $labels.instance }}. trestle bridges says why."

      - alert: TrestleLinkFallingBehind
        expr: trestle_link_backlog_messages > 10000 and deriv(trestle_link_backlog_messages[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages wait for {{ $labels.peer }} at {{ $labels.instance }}."

      - alert: TrestleQueueUnconsumed
        expr: delta(trestle_queue_messages{queue!~"/queue/DLQ[.].*"}[10m]) > 0 and trestle_queue_consumers == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} grows and has no consumer."

      - alert: TrestleQueueStuck
        expr: trestle_queue_oldest_message_age_seconds > 900 and trestle_queue_consumers > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has consumers, but its oldest message is {{ $value | humanizeDuration }} old."

      - alert: TrestleQueueNearlyFull
        expr: trestle_queue_bytes / trestle_queue_max_bytes > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} is at {{ $value | humanizePercentage }} of its max_bytes."

      - alert: TrestleDeadLetters
        expr: increase(trestle_messages_dead_lettered_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has dead-lettered messages."

      - alert: TrestleAbsentBacklog
        expr: trestle_troubles{kind="absent_backlog"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Clients that are away have large backlogs at {{ $labels.instance }}. trestle status names them."

      # A reply whose requester has gone is an everyday loss, and so is a message that a forward's selector leaves out. They raise no alert.
      - alert: TrestleMessagesDropped
        expr: increase(trestle_messages_dropped_total{where!~"ended_destination|forward"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.where }} at {{ $labels.instance }} has lost messages. The log names it."

      - alert: TrestleClientsRefused
        expr: rate(trestle_refusals_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing clients for {{ $labels.reason }}."

      - alert: TrestleReloadFailed
        expr: trestle_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not reload, and keeps its earlier settings. The log says why."

      - alert: TrestleCertificateExpiring
        expr: trestle_certificate_expiring == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.certificate }} at {{ $labels.instance }} has expired, or soon will."
