# Example alert rules for Prometheus. docs/events.md describes the metrics.
# Each worker of a source reports the same state, so the rules take the maximum.
groups:
  - name: slipway
    rules:
      - alert: SlipwayDown
        expr: absent(slipway_state_readable == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No Slipway worker reaches Temporal, so nothing is healed or backed up.

      - alert: SlipwayHostOffline
        expr: max by (cluster, host) (slipway_offline_host_machines) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: 'Host {{ $labels.host }} of {{ $labels.cluster }} is offline, with {{ $value }} machines.'

      - alert: SlipwayMachinesUnwell
        expr: max by (source, namespace, phase) (slipway_machines{phase=~"Failed|Unknown"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} machines in {{ $labels.namespace }} are {{ $labels.phase }}.'

      - alert: SlipwayPoolHalted
        expr: max by (source, namespace, name, reason) (slipway_pool_status{phase="Halted", reason!="Paused"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Pool {{ $labels.namespace }}/{{ $labels.name }} has halted: {{ $labels.reason }}.'

      - alert: SlipwayDrainBlocked
        expr: max by (source, namespace, name) (slipway_pool_status{reason="DrainBlocked"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'Pods keep a Node of pool {{ $labels.namespace }}/{{ $labels.name }} from being drained.'

      - alert: SlipwayPoolShort
        expr: >-
          max by (source, namespace, name) (slipway_pool_members{state="available"})
          < max by (source, namespace, name) (slipway_pool_members{state="wanted"})
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'Pool {{ $labels.namespace }}/{{ $labels.name }} has only {{ $value }} available members.'

      - alert: SlipwayKubernetesHalted
        expr: max by (namespace, name, reason) (slipway_kubernetes_status{phase="Halted", reason!="Paused"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'Kubernetes cluster {{ $labels.namespace }}/{{ $labels.name }} has halted: {{ $labels.reason }}.'

      - alert: SlipwayBackupFailing
        expr: max by (namespace, name) (slipway_backup_failing) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'The backups of {{ $labels.namespace }}/{{ $labels.name }} fail.'

      - alert: SlipwayBackupOverdue
        expr: >-
          time() - max by (namespace, name) (slipway_backup_last_timestamp_seconds)
          > 2 * max by (namespace, name) (slipway_backup_interval_seconds > 0)
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'The latest backup of {{ $labels.namespace }}/{{ $labels.name }} is {{ $value | humanizeDuration }} old.'

      - alert: SlipwayMaintenanceHalted
        expr: max by (namespace, name, reason) (slipway_maintenance_status{phase="Halted"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The maintenance of {{ $labels.name }} has halted: {{ $labels.reason }}.'

      - alert: SlipwayWebhookFailing
        expr: sum(rate(slipway_step_duration_seconds_count{step="postToWebhook", outcome="failed"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Slipway cannot deliver to its webhook.
