# Prometheus's alert rules for Holdfast. They go by the labels that `holdfast monitoring scrape` gives
# each target: job, group, instance, site and server_role.
# Every controller reports on the whole group, and leaves out what it cannot know, so any one will do.
#
# One cause raises one alert. A rule gives way to a graver one that is firing, which comes earlier in
# this file. It never gives way to one that is only pending: two could then hide each other.
groups:
  - name: holdfast
    interval: 15s
    rules:
      # A group whose targets have vanished is missed for an hour.
      - alert: HoldfastNotScraped
        expr: |
          max by (group) (max_over_time(up{job="holdfast"}[1h])) unless on (group) up{job="holdfast"} == 1
          or absent_over_time(up{job="holdfast"}[1h])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No server of {{ or $labels.group \"any group\" }} can be scraped, so no other alert can be trusted."
          runbook: holdfast runbook not-scraped
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/not-scraped.md

      # A controller that works reports the quorum, whatever it is. A group of mirror workers alone is a pair of
      # Apache Kafka clusters, which needs no controller.
      - alert: HoldfastNoController
        expr: |
          max by (group) (up{job="holdfast", server_role!="mirror"}) and on (group) up{job="holdfast"} == 1
          unless on (group) holdfast_etcd_quorum
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No controller of {{ $labels.group }} reports, so nothing may be elected or promoted."
          runbook: holdfast runbook zone-loss
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/zone-loss.md

      - alert: HoldfastNoQuorum
        expr: max by (group) (holdfast_etcd_quorum) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No controller of {{ $labels.group }} reaches a quorum of etcd, so nothing is elected or promoted."
          runbook: holdfast runbook etcd-quorum-loss
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/etcd-quorum-loss.md

      # Only a pair has holdfast_cluster_up, and its term is not in etcd.
      - alert: HoldfastMetadataLost
        expr: max by (group) (holdfast_etcd_quorum) == 1 unless on (group) (holdfast_term or holdfast_cluster_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "etcd has a quorum, but {{ $labels.group }} cannot be read from it."
          runbook: holdfast runbook etcd-total-loss
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/etcd-total-loss.md

      - alert: HoldfastNotServing
        expr: max by (group) (holdfast_serving) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Some partitions of {{ $labels.group }} cannot take writes, and no election or promotion has mended that."
          runbook: holdfast runbook zone-loss
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/zone-loss.md

      # The canary goes straight to the brokers, so only this tells of these clients. A gateway's own word counts
      # first, and then the controllers'.
      - alert: HoldfastNoGateway
        expr: |
          max by (group, site) (
            holdfast_gateway_serving
            or on (group, instance) label_replace(label_replace(
              max by (group, name, region) (holdfast_server_up{role="gateway"}),
              "instance", "$1", "name", "(.*)"), "site", "$1", "region", "(.*)")
            or on (group, instance) up{job="holdfast", server_role="gateway"}
          ) == 0
          unless on (group) ALERTS{alertstate="firing", alertname=~"Holdfast(NotScraped|NotServing)"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No gateway of {{ $labels.group }} in {{ $labels.site }} serves, so their clients are cut off."
          runbook: holdfast runbook gateway-loss
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/gateway-loss.md

      - alert: HoldfastAcksStopped
        expr: |
          max by (group) (holdfast_acks_stopped) == 1
          unless on (group) ALERTS{alertstate="firing", alertname="HoldfastNotServing"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} acknowledges nothing without its standby, as on_standby_loss: block demands."
          runbook: holdfast runbook standby-loss
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/standby-loss.md

      - alert: HoldfastDiskFull
        expr: count by (group, site) (holdfast_broker_disk_full == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Brokers of {{ $labels.group }} in {{ $labels.site }} whose disks are full: {{ $value }}."
          runbook: holdfast runbook disk-full
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/disk-full.md

      - alert: HoldfastStoreLacksRecords
        expr: sum by (group, site) (holdfast_broker_tier_missing_partitions) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Partitions of {{ $labels.group }} whose offloaded records are not all in the object store of {{ $labels.site }}: {{ $value }}."
          runbook: holdfast runbook disk-full
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/disk-full.md

      # The canary against 99.99%: at 14.4 times the allowed rate, an hour spends 2% of 30 days' budget, and at 6
      # times, six hours spend 5%. Each rule waits for longer than its short window, so a stall that is over raises
      # neither. Nor does one controller whose probes fail while another's pass.
      - alert: HoldfastBudgetBurningFast
        expr: |
          sum by (group) (rate(holdfast_canary_probes_total{result="failed"}[1h]))
            / sum by (group) (rate(holdfast_canary_probes_total[1h])) > 14.4 * 0.0001
          and min by (group) (
            sum by (group, instance) (rate(holdfast_canary_probes_total{result="failed"}[2m]))
            / sum by (group, instance) (rate(holdfast_canary_probes_total[2m]))
          ) > 14.4 * 0.0001
          unless on (group) ALERTS{alertstate="firing", alertname=~"Holdfast(NoQuorum|MetadataLost|NotServing|AcksStopped|DiskFull)"}
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's probes of {{ $labels.group }} failed, and probes still fail."
          runbook: holdfast runbook canary
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/canary.md

      - alert: HoldfastBudgetBurning
        expr: |
          sum by (group) (rate(holdfast_canary_probes_total{result="failed"}[6h]))
            / sum by (group) (rate(holdfast_canary_probes_total[6h])) > 6 * 0.0001
          and min by (group) (
            sum by (group, instance) (rate(holdfast_canary_probes_total{result="failed"}[30m]))
            / sum by (group, instance) (rate(holdfast_canary_probes_total[30m]))
          ) > 6 * 0.0001
          unless on (group) ALERTS{alertstate="firing", alertname=~"Holdfast(NoQuorum|MetadataLost|NotServing|AcksStopped|DiskFull|BudgetBurningFast)"}
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last six hours' probes of {{ $labels.group }} failed, and probes still fail."
          runbook: holdfast runbook canary
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/canary.md

      - alert: HoldfastPromoted
        expr: max by (group) (holdfast_term) > min by (group) (min_over_time(holdfast_term[10m]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has a new active region, in term {{ $value }}."
          runbook: holdfast runbook failback
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/failback.md

      - alert: HoldfastPairFaults
        expr: |
          (max by (group) (holdfast_mirror_faults) > 0 or max by (group) (holdfast_mirror_connected) == 0)
          unless on (group) ALERTS{alertstate="firing", alertname="HoldfastNotServing"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The workers of {{ $labels.group }} have faults, or cannot join its clusters, so not everything is copied."
          runbook: holdfast runbook kafka-fault
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/kafka-fault.md

      - alert: HoldfastUnprotected
        expr: |
          max by (group) (holdfast_protected) == 0
          unless on (group) ALERTS{alertstate="firing", alertname=~"Holdfast(NotServing|AcksStopped|PairFaults)"}
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has no standby that could take over without loss."
          runbook: holdfast runbook standby-loss
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/standby-loss.md

      # The controllers also tell of servers that Prometheus has no target for.
      - alert: HoldfastServersDown
        expr: |
          count by (group, site) (
            up{job="holdfast"} == 0
            or on (group, instance) label_replace(label_replace(
              max by (group, name, region) (holdfast_server_up) == 0,
              "instance", "$1", "name", "(.*)"), "site", "$1", "region", "(.*)")
          )
          unless on (group) ALERTS{alertstate="firing", alertname=~"Holdfast(NotScraped|NoController|NoQuorum|NotServing)"}
          unless on (group, site) ALERTS{alertstate="firing", alertname="HoldfastNoGateway"}
          unless on (group, site) (
            label_replace(max by (group, region) (holdfast_active) == 0, "site", "$1", "region", "(.*)")
            and on (group) ALERTS{alertstate="firing", alertname=~"Holdfast(AcksStopped|Unprotected)"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Servers of {{ $labels.group }} in {{ or $labels.site \"its external etcd\" }} that are down, or cannot be scraped: {{ $value }}."
          runbook: holdfast runbook zone-loss
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/zone-loss.md

      - alert: HoldfastMirrorBehind
        expr: |
          max by (group) (holdfast_mirror_lag_seconds) > 60
          unless on (group) ALERTS{alertstate="firing", alertname=~"Holdfast(NotServing|AcksStopped|Unprotected)"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The standby of {{ $labels.group }} is {{ $value | humanizeDuration }} behind."
          runbook: holdfast runbook mirror-lag
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/mirror-lag.md

      - alert: HoldfastUnderReplicated
        expr: |
          max by (group, site) (label_replace(holdfast_partitions_under_replicated, "site", "$1", "region", "(.*)")) > 0
          unless on (group, site) ALERTS{alertstate="firing", alertname=~"Holdfast(DiskFull|ServersDown)"}
          unless on (group) ALERTS{alertstate="firing", alertname="HoldfastNotServing"}
          unless on (group, site) (
            label_replace(max by (group, region) (holdfast_active) == 0, "site", "$1", "region", "(.*)")
            and on (group) ALERTS{alertstate="firing", alertname=~"Holdfast(AcksStopped|Unprotected)"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Partitions of {{ $labels.group }} in {{ $labels.site }} that lack a replica, though every server is up: {{ $value }}."
          runbook: holdfast runbook disk-full
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/disk-full.md

      # It waits for longer than its window, so a failure that is over does not raise it.
      - alert: HoldfastStoreFailing
        expr: |
          sum by (group, site) (rate(holdfast_broker_tier_failures_total[5m])) > 0
          unless on (group, site) ALERTS{alertstate="firing", alertname="HoldfastStoreLacksRecords"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls of {{ $labels.group }} to its object store in {{ $labels.site }} keep failing, so disks grow and old records may be out of reach."
          runbook: holdfast runbook disk-full
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/disk-full.md

      # At 10%, by default, retention stops waiting for a standby.
      - alert: HoldfastDiskFilling
        expr: |
          min by (group, site) (holdfast_broker_disk_free_bytes / holdfast_broker_disk_size_bytes) < 0.15
          unless on (group, site) ALERTS{alertstate="firing", alertname="HoldfastDiskFull"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A broker of {{ $labels.group }} in {{ $labels.site }} has {{ $value | humanizePercentage }} of its disk free."
          runbook: holdfast runbook disk-full
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/disk-full.md

      - alert: HoldfastFailoverPaused
        expr: max by (group) (holdfast_failover_paused) == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Automatic failover of {{ $labels.group }} is still paused."
          runbook: holdfast runbook zone-loss
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/zone-loss.md

      - alert: HoldfastRecordsStranded
        expr: max by (group) (holdfast_salvage_pending_records) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Records that a promotion of {{ $labels.group }} stranded, and that wait for salvage: {{ $value }}."
          runbook: holdfast runbook salvage
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/salvage.md

      - alert: HoldfastCertificateExpiring
        expr: min by (group) (holdfast_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A server's certificate in {{ $labels.group }} expires in {{ $value | humanizeDuration }}."
          runbook: holdfast runbook expired-certificate
          runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/expired-certificate.md
