# promtool test rules deploy/rules_test.yml
# Each alert is silent at 5m, fires at 25m and has resolved at 45m.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: OnlineExcessLoss
    interval: 1m
    input_series:
      - {series: 'online_alert_paging{stream="a",kind="excess_loss",team="maps"}', values: 0x9 1x20 0x20}
      - {series: 'online_correctable_share{stream="a",team="maps"}', values: 0.3x50}
      - {series: 'online_alert_paging{stream="capped",kind="excess_loss"}', values: _x10 1x20 stale}
      - {series: 'online_alert_firing{stream="unproven",kind="excess_loss"}', values: 1x50}
      - {series: 'online_alert_paging{stream="unproven",kind="excess_loss"}', values: 0x50}
      - {series: 'online_correctable_share{stream="unproven"}', values: 0.1x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineExcessLoss, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineExcessLoss
        exp_alerts:
          - exp_labels: {severity: page, stream: a, team: maps}
            exp_annotations:
              summary: a has changed, or its model has drifted. A simple correction would have cut its recent loss by 30%.
              runbook: docs/deploy.md#onlineexcessloss
          - exp_labels: {severity: page, stream: capped}
            exp_annotations:
              summary: capped has changed, or its model has drifted.
              runbook: docs/deploy.md#onlineexcessloss
      - {eval_time: 45m, alertname: OnlineExcessLoss, exp_alerts: []}

  - name: OnlineNoise
    interval: 1m
    input_series:
      - {series: 'online_alert_paging{stream="a",kind="noise"}', values: 0x9 1x20 0x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineNoise, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineNoise
        exp_alerts:
          - exp_labels: {severity: page, stream: a, kind: noise}
            exp_annotations:
              summary: The loss of a rose, and no simple correction helps.
              runbook: docs/deploy.md#onlinenoise
      - {eval_time: 45m, alertname: OnlineNoise, exp_alerts: []}

  - name: OnlineSpike
    interval: 1m
    input_series:
      - {series: 'online_alerts_total{stream="a",kind="spike"}', values: 2x19 3x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineSpike, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineSpike
        exp_alerts:
          - exp_labels: {severity: info, stream: a, kind: spike}
            exp_annotations:
              summary: a had events far beyond anything that it has shown.
              runbook: docs/deploy.md#onlinespike
      - {eval_time: 45m, alertname: OnlineSpike, exp_alerts: []}

  - name: OnlinePagesPastCap
    interval: 1m
    input_series:
      - {series: 'online_fleet_unexported_alerts_paging{fleet="f"}', values: 0x9 7x20 0x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlinePagesPastCap, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlinePagesPastCap
        exp_alerts:
          - exp_labels: {severity: page, fleet: f}
            exp_annotations:
              summary: 7 more streams page than have series of their own.
              runbook: docs/deploy.md#onlinepagespastcap
      - {eval_time: 45m, alertname: OnlinePagesPastCap, exp_alerts: []}

  - name: OnlineStreamStalled
    interval: 1m
    input_series:
      - {series: 'online_status{stream="a",status="no_data"}', values: 0x9 1x20 0x20}
      - {series: 'online_status{stream="b",status="ok"}', values: 1x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineStreamStalled, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineStreamStalled
        exp_alerts:
          - exp_labels: {severity: ticket, stream: a, status: no_data}
            exp_annotations:
              summary: a gets no events, or only invalid ones.
              runbook: docs/deploy.md#onlinestreamstalled
      - {eval_time: 45m, alertname: OnlineStreamStalled, exp_alerts: []}

  - name: OnlineStalledPastCap
    interval: 1m
    input_series:
      - {series: 'online_fleet_streams{fleet="f",status="no_data"}', values: 1x9 300x20 1x20}
      - {series: 'online_status{fleet="f",stream="a",status="no_data"}', values: 1x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineStalledPastCap, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineStalledPastCap
        exp_alerts:
          - exp_labels: {severity: ticket, fleet: f}
            exp_annotations:
              summary: 300 streams have stalled, and not all have series of their own.
              runbook: docs/deploy.md#onlinestalledpastcap
      - {eval_time: 45m, alertname: OnlineStalledPastCap, exp_alerts: []}

  - name: OnlineLabelsMissing
    interval: 1m
    input_series:
      - {series: 'online_fleet_expired_predictions_total{fleet="f"}', values: 0x9 100+100x20 2100x20}
      - {series: 'online_fleet_labels_total{fleet="f",outcome="scored"}', values: 0+10x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineLabelsMissing, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineLabelsMissing
        exp_alerts:
          - exp_labels: {severity: ticket, fleet: f}
            exp_annotations:
              summary: Most predictions stop waiting before their label comes.
              runbook: docs/deploy.md#onlinelabelsmissing
      - {eval_time: 45m, alertname: OnlineLabelsMissing, exp_alerts: []}

  - name: OnlineDown
    interval: 1m
    input_series:
      - {series: 'up{job="online",instance="i"}', values: 1x9 0x20 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineDown, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineDown
        exp_alerts:
          - exp_labels: {severity: page, job: online, instance: i}
            exp_annotations:
              summary: The service cannot be scraped, so no stream can page.
              runbook: docs/deploy.md#onlinedown
      - {eval_time: 45m, alertname: OnlineDown, exp_alerts: []}

  - name: OnlineStorageFailing
    interval: 1m
    input_series:
      - {series: 'online_storage_writable{job="online"}', values: 1x9 0x20 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineStorageFailing, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineStorageFailing
        exp_alerts:
          - exp_labels: {severity: page, job: online}
            exp_annotations:
              summary: The service cannot write its state, and refuses events.
              runbook: docs/deploy.md#onlinestoragefailing
      - {eval_time: 45m, alertname: OnlineStorageFailing, exp_alerts: []}

  - name: OnlineSourceDown
    interval: 1m
    input_series:
      - {series: 'online_source_up{source="s"}', values: 1x9 0x20 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineSourceDown, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineSourceDown
        exp_alerts:
          - exp_labels: {severity: ticket, source: s}
            exp_annotations:
              summary: The source s cannot be read.
              runbook: docs/deploy.md#onlinesourcedown
      - {eval_time: 45m, alertname: OnlineSourceDown, exp_alerts: []}

  - name: OnlineNearCapacity
    interval: 1m
    input_series:
      - {series: 'online_fleet_capacity_used_ratio{fleet="f"}', values: 0.5x9 0.95x20 0.5x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineNearCapacity, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineNearCapacity
        exp_alerts:
          - exp_labels: {severity: ticket, fleet: f}
            exp_annotations:
              summary: The fleet is 95% full. When it is full, it refuses new streams.
              runbook: docs/deploy.md#onlinenearcapacity
      - {eval_time: 45m, alertname: OnlineNearCapacity, exp_alerts: []}
