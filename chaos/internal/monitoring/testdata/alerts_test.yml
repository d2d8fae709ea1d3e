# For `promtool test rules`. Each check lists every alert that is firing, so a storm fails it.
rule_files: [../../../../runbooks/alerts.yml]
evaluation_interval: 1m
tests:

  - name: nothing has ever been scraped
    interval: 1m
    input_series:
    promql_expr_test:
      - {expr: &firing 'count by (alertname, group, site) (ALERTS{alertstate="firing"})', eval_time: 1m, exp_samples: []}
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="HoldfastNotScraped"}', value: 1}]}
    alert_rule_test:
      - eval_time: 2m
        alertname: HoldfastNotScraped
        exp_alerts:
          - exp_labels: {job: holdfast, severity: critical}
            exp_annotations:
              summary: "No server of any group can be scraped, so no other alert can be trusted."
              runbook: holdfast runbook not-scraped
              runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/not-scraped.md

  - name: no server answers from 10m to 30m, though another group does
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast", group="g", instance="east-c", site="east", server_role="controller"}', values: 1x9 0x19 1x20}
      - {series: 'up{job="holdfast", group="g", instance="west-1", site="west", server_role="broker"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_etcd_quorum{group="g", instance="east-c"}', values: 1x9 stale _x19 1x20}
      - {series: 'holdfast_term{group="g", instance="east-c"}', values: 1x9 stale _x19 1x20}
      - &other {series: 'up{job="holdfast", group="other", instance="east-m", site="east", server_role="mirror"}', values: 1x500}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HoldfastNotScraped", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 29m, exp_samples: [{labels: '{alertname="HoldfastNotScraped", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a group's targets vanish
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast", group="g", instance="west-m", site="west", server_role="mirror"}', values: 1x9 stale}
      - *other
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HoldfastNotScraped", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 65m, exp_samples: [{labels: '{alertname="HoldfastNotScraped", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 75m, exp_samples: []}

  - name: no controller answers
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast", group="g", instance="east-c", site="east", server_role="controller"}', values: 1x9 0x19 1x20}
      - {series: 'up{job="holdfast", group="g", instance="west-c", site="west", server_role="controller"}', values: 1x9 0x19 1x20}
      - {series: 'up{job="holdfast", group="g", instance="east-1", site="east", server_role="broker"}', values: 1x50}
      - {series: 'holdfast_etcd_quorum{group="g", instance="east-c"}', values: 1x9 stale _x19 1x20}
      - {series: 'holdfast_term{group="g", instance="east-c"}', values: 1x9 stale _x19 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HoldfastNoController", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 29m, exp_samples: [{labels: '{alertname="HoldfastNoController", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: two sites are lost, and the quorum with them
    interval: 1m
    input_series:
      - &witness {series: 'up{job="holdfast", group="g", instance="witness-c", site="witness", server_role="controller"}', values: 1x500}
      - {series: 'holdfast_etcd_quorum{group="g", instance="witness-c"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_term{group="g", instance="witness-c"}', values: 1x9 stale _x19 1x20}
      - {series: 'up{job="holdfast", group="g", instance="east-c", site="east", server_role="controller"}', values: 1x9 0x19 1x20}
      - {series: 'up{job="holdfast", group="g", instance="west-c", site="west", server_role="controller"}', values: 1x9 0x19 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="HoldfastNoQuorum", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 29m, exp_samples: [{labels: '{alertname="HoldfastNoQuorum", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: the active zone is lost, and its controller is not scraped
    interval: 1m
    input_series:
      - *witness
      - &quorum {series: 'holdfast_etcd_quorum{group="g", instance="witness-c"}', values: 1x500}
      - {series: 'up{job="holdfast", group="g", instance="east-c", site="east", server_role="controller"}', values: 1x9 stale}
      - {series: 'holdfast_term{group="g", instance="witness-c"}', values: 1x9 2x40}
      - {series: 'holdfast_serving{group="g", instance="witness-c"}', values: 1x9 0 1x40}
      - {series: 'holdfast_protected{group="g", instance="witness-c"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_active{group="g", instance="witness-c", region="east"}', values: 1x9 0x40}
      - {series: 'holdfast_active{group="g", instance="witness-c", region="west"}', values: 0x9 1x40}
      - {series: 'holdfast_server_up{group="g", instance="witness-c", name="east-c", region="east"}', values: 1x9 0x19 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HoldfastPromoted", group="g"}', value: 1}]}
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="HoldfastPromoted", group="g"}', value: 1}
          - {labels: '{alertname="HoldfastUnprotected", group="g"}', value: 1}
      - {expr: *firing, eval_time: 29m, exp_samples: [{labels: '{alertname="HoldfastUnprotected", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: the active zone is cut off, and nothing is promoted
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - &term {series: 'holdfast_term{group="g", instance="witness-c"}', values: 1x500}
      - &standby {series: 'holdfast_active{group="g", instance="witness-c", region="west"}', values: 0x500}
      - {series: 'holdfast_serving{group="g", instance="witness-c"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_protected{group="g", instance="witness-c"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_etcd_quorum{group="g", instance="east-c"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_server_up{group="g", instance="witness-c", name="east-1", region="east"}', values: 1x9 0x19 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="HoldfastNotServing", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 29m, exp_samples: [{labels: '{alertname="HoldfastNotServing", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: the standby is lost, and later a broker of the active
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - *standby
      - {series: 'holdfast_protected{group="g", instance="witness-c"}', values: 1x9 0x19 1x20}
      - {series: 'up{job="holdfast", group="g", instance="west-1", site="west", server_role="broker"}', values: 1x9 0x19 1x20}
      - {series: 'up{job="holdfast", group="g", instance="west-2", site="west", server_role="broker"}', values: 1x9 0x19 1x20}
      - {series: 'up{job="holdfast", group="g", instance="east-1", site="east", server_role="broker"}', values: 1x20 0x8 1x20}
      - {series: 'holdfast_mirror_lag_seconds{group="g", instance="witness-c"}', values: 0x9 100+60x19 0x20}
      - {series: 'holdfast_partitions_under_replicated{group="g", instance="witness-c", region="west"}', values: 0x9 5x19 0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: []}
      - {expr: *firing, eval_time: 13m, exp_samples: [{labels: '{alertname="HoldfastUnprotected", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="HoldfastUnprotected", group="g"}', value: 1}]}
      - expr: *firing
        eval_time: 26m
        exp_samples:
          - {labels: '{alertname="HoldfastUnprotected", group="g"}', value: 1}
          - {labels: '{alertname="HoldfastServersDown", group="g", site="east"}', value: 1}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: the standby is lost, and the policy is block
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - *standby
      - {series: 'holdfast_protected{group="g", instance="witness-c"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_acks_stopped{group="g", instance="witness-c"}', values: 0x9 1x19 0x20}
      - {series: 'up{job="holdfast", group="g", instance="west-1", site="west", server_role="broker"}', values: 1x9 0x19 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="HoldfastAcksStopped", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 29m, exp_samples: [{labels: '{alertname="HoldfastAcksStopped", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: etcd is empty
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - {series: 'holdfast_term{group="g", instance="witness-c"}', values: 1x9 stale _x19 101x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HoldfastMetadataLost", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 29m, exp_samples: [{labels: '{alertname="HoldfastMetadataLost", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 31m, exp_samples: []}

  - name: servers are down, of which one has no target
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'up{job="holdfast", group="g", instance="east-1", site="east", server_role="broker"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_server_up{group="g", instance="witness-c", name="east-1", region="east"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_server_up{group="g", instance="witness-c", name="east-2", region="east"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_partitions_under_replicated{group="g", instance="witness-c", region="east"}', values: 0x9 5x19 0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="HoldfastServersDown", group="g", site="east"}', value: 1}]}
      - {expr: *firing, eval_time: 29m, exp_samples: [{labels: '{alertname="HoldfastServersDown", group="g", site="east"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}
    alert_rule_test:
      - eval_time: 15m
        alertname: HoldfastServersDown
        exp_alerts:
          - exp_labels: {group: g, site: east, severity: warning}
            exp_annotations:
              summary: "Servers of g in east that are down, or cannot be scraped: 2."
              runbook: holdfast runbook zone-loss
              runbook_url: https://github.com/holdfast/holdfast/blob/main/runbooks/zone-loss.md

  - name: a disk fills, and then two are full
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_broker_disk_size_bytes{group="g", instance="east-1", site="east"}', values: 100x70}
      - {series: 'holdfast_broker_disk_free_bytes{group="g", instance="east-1", site="east"}', values: 15x9 14x19 0x19 50x20}
      - {series: 'holdfast_broker_disk_full{group="g", instance="east-1", site="east"}', values: 0x29 1x19 0x20}
      - {series: 'holdfast_broker_disk_full{group="g", instance="east-2", site="east"}', values: 0x29 1x19 0x20}
      - {series: 'holdfast_partitions_under_replicated{group="g", instance="witness-c", region="east"}', values: 0x29 5x19 0x20}
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="ok"}', values: 0+60x29 1740x19 1800+60x20}
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="failed"}', values: 0x29 60+60x19 1200x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="HoldfastDiskFilling", group="g", site="east"}', value: 1}]}
      - {expr: *firing, eval_time: 31m, exp_samples: [{labels: '{alertname="HoldfastDiskFull", group="g", site="east"}', value: 1}]}
      - {expr: *firing, eval_time: 49m, exp_samples: [{labels: '{alertname="HoldfastDiskFull", group="g", site="east"}', value: 1}]}
      - {expr: *firing, eval_time: 50m, exp_samples: []}
      - {expr: *firing, eval_time: 55m, exp_samples: []}

  - name: an object store fails once at 3m, and from 15m to 45m, and lacks records from 30m to 52m
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_broker_tier_failures_total{group="g", instance="east-1", site="east", call="list"}', values: 0x2 1x11 5+4x29 121x20}
      - {series: 'holdfast_broker_tier_missing_partitions{group="g", instance="east-1", site="east"}', values: 0x29 2x21 0x13}
    promql_expr_test:
      - {expr: *firing, eval_time: 13m, exp_samples: []}
      - {expr: *firing, eval_time: 24m, exp_samples: []}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="HoldfastStoreFailing", group="g", site="east"}', value: 1}]}
      - {expr: *firing, eval_time: 35m, exp_samples: [{labels: '{alertname="HoldfastStoreLacksRecords", group="g", site="east"}', value: 1}]}
      - {expr: *firing, eval_time: 52m, exp_samples: []}

  - name: a replica stays out of its ISR
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_partitions_under_replicated{group="g", instance="witness-c", region="east"}', values: 0x9 1x19 0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 24m, exp_samples: []}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="HoldfastUnderReplicated", group="g", site="east"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: every probe fails for an hour
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="ok"}', values: 0+60x60 3600x59 3660+60x60}
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="failed"}', values: 0x60 60+60x59 3600x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 63m, exp_samples: []}
      - {expr: *firing, eval_time: 64m, exp_samples: [{labels: '{alertname="HoldfastBudgetBurningFast", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 120m, exp_samples: [{labels: '{alertname="HoldfastBudgetBurningFast", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 123m, exp_samples: []}
      - {expr: *firing, eval_time: 160m, exp_samples: []}

  - name: one stall of 30 seconds is over by the time that anyone could act
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="ok"}', values: 0+60x60 3630+60x60}
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="failed"}', values: 0x60 30x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 62m, exp_samples: []}
      - {expr: *firing, eval_time: 64m, exp_samples: []}
      - {expr: *firing, eval_time: 65m, exp_samples: []}
      - {expr: *firing, eval_time: 90m, exp_samples: []}
      - {expr: *firing, eval_time: 97m, exp_samples: []}

  - name: 0.1% of probes fail
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="ok"}', values: 0+999x60 60940+1000x40}
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="failed"}', values: 0+1x60 60x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 35m, exp_samples: []}
      - {expr: *firing, eval_time: 36m, exp_samples: [{labels: '{alertname="HoldfastBudgetBurning", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 60m, exp_samples: [{labels: '{alertname="HoldfastBudgetBurning", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 80m, exp_samples: []}

  - name: 0.05% of probes fail
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="ok"}', values: 0+1999x60}
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="failed"}', values: 0+1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: one controller's probes fail, and another's pass
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="ok"}', values: 0+60x60}
      - {series: 'holdfast_canary_probes_total{group="g", instance="witness-c", result="failed"}', values: 0x60}
      - {series: 'holdfast_canary_probes_total{group="g", instance="east-c", result="ok"}', values: 0x60}
      - {series: 'holdfast_canary_probes_total{group="g", instance="east-c", result="failed"}', values: 0+60x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: an async topic falls behind
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_mirror_lag_seconds{group="g", instance="witness-c"}', values: 60x9 61x19 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="HoldfastMirrorBehind", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a pause is forgotten
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_failover_paused{group="g", instance="witness-c"}', values: 1x129 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 119m, exp_samples: []}
      - {expr: *firing, eval_time: 120m, exp_samples: [{labels: '{alertname="HoldfastFailoverPaused", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 130m, exp_samples: []}

  - name: stranded records wait
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_salvage_pending_records{group="g", instance="witness-c"}', values: 7x39 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - {expr: *firing, eval_time: 30m, exp_samples: [{labels: '{alertname="HoldfastRecordsStranded", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 40m, exp_samples: []}

  - name: certificates come within 14 days of their end after 9m, and are renewed
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - *term
      - {series: 'holdfast_certificate_expiry_timestamp_seconds{group="g", instance="east-1"}', values: 1210170x29 31536000}
      - {series: 'holdfast_certificate_expiry_timestamp_seconds{group="g", instance="east-2"}', values: 1210170x29 31536000}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="HoldfastCertificateExpiring", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a pair needs no controller, and has a fault
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast", group="g", instance="west-m", site="west", server_role="mirror"}', values: 1x50}
      - {series: 'holdfast_mirror_faults{group="g", instance="west-m"}', values: 0x9 1x19 0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HoldfastPairFaults", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: no worker of a pair can join its clusters
    interval: 1m
    input_series:
      - {series: 'up{job="holdfast", group="g", instance="west-m", site="west", server_role="mirror"}', values: 1x50}
      - {series: 'holdfast_mirror_connected{group="g", instance="west-m"}', values: 1x9 0x19 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HoldfastPairFaults", group="g"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a site loses one gateway at 10m, and the other at 20m
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - {series: 'holdfast_term{group="g", instance="witness-c"}', values: 1x50}
      - {series: 'up{job="holdfast", group="g", instance="g-1", site="apps", server_role="gateway"}', values: 1x9 0x19 1x20}
      - {series: 'up{job="holdfast", group="g", instance="g-2", site="apps", server_role="gateway"}', values: 1x14 0x14 1x20}
      - {series: 'holdfast_server_up{group="g", instance="witness-c", name="g-2", role="gateway", region="apps"}', values: 1x19 0x9 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 21m, exp_samples: [{labels: '{alertname="HoldfastServersDown", group="g", site="apps"}', value: 1}]}
      - {expr: *firing, eval_time: 23m, exp_samples: [{labels: '{alertname="HoldfastNoGateway", group="g", site="apps"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a site's gateway answers, but turns clients away
    interval: 1m
    input_series:
      - *witness
      - *quorum
      - {series: 'holdfast_term{group="g", instance="witness-c"}', values: 1x50}
      - {series: 'up{job="holdfast", group="g", instance="g-1", site="apps", server_role="gateway"}', values: 1x50}
      - {series: 'holdfast_gateway_serving{group="g", instance="g-1", site="apps"}', values: 1x9 0x19 1x20}
      - {series: 'holdfast_server_up{group="g", instance="witness-c", name="g-1", role="gateway", region="apps"}', values: 1x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="HoldfastNoGateway", group="g", site="apps"}', value: 1}]}
      - {expr: *firing, eval_time: 30m, exp_samples: []}
