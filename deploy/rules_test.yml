# promtool test rules deploy/rules_test.yml
# Each alert is silent at 5m, fires at 25m and has resolved at 45m.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: OnlineExcessLoss
    interval: 1m
    input_series:
      - {series: 'online_alert_info{stream="requests{job=\"api\"}",instance="o:8000",team="maps",kind="excess_loss",alert_start="7",alert_direction="down"}', values: _x10 1x20 stale}
      - {series: 'online_alert_paging{stream="requests{job=\"api\"}",instance="o:8000",team="maps",kind="excess_loss"}', values: _x10 1x20 stale}
      - {series: 'online_alert_began_timestamp_seconds{stream="requests{job=\"api\"}",instance="o:8000",team="maps",kind="excess_loss"}', values: 480.5x50}
      - {series: 'online_alert_observed{stream="requests{job=\"api\"}",instance="o:8000",team="maps",kind="excess_loss"}', values: 0x50}
      - {series: 'online_alert_expected{stream="requests{job=\"api\"}",instance="o:8000",team="maps",kind="excess_loss"}', values: 40.123456x50}
      - {series: 'online_alert_info{stream="big",instance="o:8000",kind="excess_loss",alert_start="7",alert_direction="up"}', values: _x10 1x20 stale}
      - {series: 'online_alert_paging{stream="big",instance="o:8000",kind="excess_loss"}', values: _x10 1x20 stale}
      - {series: 'online_alert_began_timestamp_seconds{stream="big",instance="o:8000",kind="excess_loss"}', values: 480.5x50}
      - {series: 'online_alert_observed{stream="big",instance="o:8000",kind="excess_loss"}', values: 8000600000x50}
      - {series: 'online_alert_expected{stream="big",instance="o:8000",kind="excess_loss"}', values: 8000000000x50}
      - {series: 'online_alert_info{stream="unproven",kind="excess_loss",alert_start="7"}', values: _x10 1x20 stale}
      - {series: 'online_alert_paging{stream="unproven",kind="excess_loss"}', values: 0x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineExcessLoss, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineExcessLoss
        exp_alerts:
          - exp_labels: {severity: page, stream: 'requests{job="api"}', instance: 'o:8000', team: maps, kind: excess_loss, alert_start: '7', alert_direction: down}
            exp_annotations:
              summary: 'requests{job="api"} is down: 0 where 40.12 was expected, since 1970-01-01 00:08:00 UTC.'
              description: ''
              stream_url: 'http://o:8000/#stream=requests%7Bjob%3D%22api%22%7D'
              runbook_url: http://o:8000/runbooks#onlineexcessloss
          - exp_labels: {severity: page, stream: big, instance: 'o:8000', kind: excess_loss, alert_start: '7', alert_direction: up}
            exp_annotations:
              summary: 'big is up: 8000600000 where 8000000000 was expected, since 1970-01-01 00:08:00 UTC.'
              description: ''
              stream_url: 'http://o:8000/#stream=big'
              runbook_url: http://o:8000/runbooks#onlineexcessloss
      - {eval_time: 45m, alertname: OnlineExcessLoss, exp_alerts: []}

  - name: OnlineNoise
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_alert_info{stream="a",kind="noise",alert_start="7"}', values: _x10 1x20 stale}
      - {series: 'online_alert_paging{stream="a",kind="noise"}', values: _x10 1x20 stale}
      - {series: 'online_alert_began_timestamp_seconds{stream="a",kind="noise"}', values: 480.5x50}
      - {series: 'online_alert_observed{stream="a",kind="noise"}', values: 3.5x50}
      - {series: 'online_alert_expected{stream="a",kind="noise"}', values: 1x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineNoise, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineNoise
        exp_alerts:
          - exp_labels: {severity: page, stream: a, kind: noise, alert_start: '7'}
            exp_annotations:
              summary: 'a has become noisier: an error of 3.5 where 1 was expected, since 1970-01-01 00:08:00 UTC.'
              description: ''
              stream_url: 'https://o.example/#stream=a'
              runbook_url: https://o.example/runbooks#onlinenoise
      - {eval_time: 45m, alertname: OnlineNoise, exp_alerts: []}

  - name: OnlineBadRelease
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_alert_info{stream="a",kind="version",alert_start="7"}', values: _x10 1x20 stale}
      - {series: 'online_alert_paging{stream="a",kind="version"}', values: _x10 1x20 stale}
      - {series: 'online_alert_began_timestamp_seconds{stream="a",kind="version"}', values: 480.5x50}
      - {series: 'online_alert_observed{stream="a",kind="version"}', values: 3x50}
      - {series: 'online_alert_expected{stream="a",kind="version"}', values: 2x50}
      - {series: 'online_alert_cause_info{stream="a",kind="version",cause="It is compared with v1.",model_version="v2"}', values: _x10 1x20 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineBadRelease, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineBadRelease
        exp_alerts:
          - exp_labels: {severity: page, stream: a, kind: version, alert_start: '7'}
            exp_annotations:
              summary: 'a has a version that is worse than the one before: an error of 3 where 2 was expected, since 1970-01-01 00:08:00 UTC.'
              description: 'Version v2. It is compared with v1.'
              stream_url: 'https://o.example/#stream=a'
              runbook_url: https://o.example/runbooks#onlinebadrelease
      - {eval_time: 45m, alertname: OnlineBadRelease, exp_alerts: []}

  - name: OnlineBrokenInput
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_alert_info{stream="a",kind="input",alert_start="7"}', values: _x10 1x20 stale}
      - {series: 'online_alert_paging{stream="a",kind="input"}', values: _x10 1x20 stale}
      - {series: 'online_alert_began_timestamp_seconds{stream="a",kind="input"}', values: 480.5x50}
      - {series: 'online_alert_cause_info{stream="a",kind="input",cause="km is null."}', values: _x10 1x20 stale}
      - {series: 'online_alert_info{stream="harmless",kind="input",alert_start="7"}', values: _x10 1x20 stale}
      - {series: 'online_alert_paging{stream="harmless",kind="input"}', values: 0x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineBrokenInput, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineBrokenInput
        exp_alerts:
          - exp_labels: {severity: page, stream: a, kind: input, alert_start: '7'}
            exp_annotations:
              summary: 'a has a broken input, since 1970-01-01 00:08:00 UTC.'
              description: 'km is null.'
              stream_url: 'https://o.example/#stream=a'
              runbook_url: https://o.example/runbooks#onlinebrokeninput
      - {eval_time: 45m, alertname: OnlineBrokenInput, exp_alerts: []}

  - name: OnlineInputFault
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_alert_info{stream="a",kind="input",alert_start="7"}', values: _x10 1x20 stale}
      - {series: 'online_alert_paging{stream="a",kind="input"}', values: 0x50}
      - {series: 'online_alert_began_timestamp_seconds{stream="a",kind="input"}', values: 480.5x50}
      - {series: 'online_alert_cause_info{stream="a",kind="input",cause="km is null."}', values: _x10 1x20 stale}
      - {series: 'online_alert_info{stream="paging",kind="input",alert_start="7"}', values: _x10 1x20 stale}
      - {series: 'online_alert_paging{stream="paging",kind="input"}', values: _x10 1x20 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineInputFault, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineInputFault
        exp_alerts:
          - exp_labels: {severity: ticket, stream: a, kind: input, alert_start: '7'}
            exp_annotations:
              summary: 'a has a broken input, since 1970-01-01 00:08:00 UTC.'
              description: 'km is null.'
              stream_url: 'https://o.example/#stream=a'
              runbook_url: https://o.example/runbooks#onlineinputfault
      - {eval_time: 45m, alertname: OnlineInputFault, exp_alerts: []}

  - name: OnlineModelAdvice
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_correctable_share{stream="a"}', values: 0.3x50}
      - {series: 'online_alert_firing{stream="a",kind="excess_loss"}', values: 0x9 1x20 0x20}
      - {series: 'online_alert_paging{stream="a",kind="excess_loss"}', values: 0x50}
      - {series: 'online_watching{stream="a"}', values: 1x50}
      - {series: 'online_correctable_share{stream="paging"}', values: 0.3x50}
      - {series: 'online_alert_firing{stream="paging",kind="excess_loss"}', values: 0x9 1x20 0x20}
      - {series: 'online_alert_paging{stream="paging",kind="excess_loss"}', values: 1x50}
      - {series: 'online_watching{stream="paging"}', values: 1x50}
      - {series: 'online_correctable_share{stream="metric"}', values: 0.3x50}
      - {series: 'online_alert_firing{stream="metric",kind="excess_loss"}', values: 0x9 1x20 0x20}
      - {series: 'online_alert_paging{stream="metric",kind="excess_loss"}', values: 0x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineModelAdvice, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineModelAdvice
        exp_alerts:
          - exp_labels: {severity: info, stream: a}
            exp_annotations:
              summary: 'A correction would have cut the recent loss of a by 30%.'
              stream_url: 'https://o.example/#stream=a'
              runbook_url: https://o.example/runbooks#onlinemodeladvice
      - {eval_time: 45m, alertname: OnlineModelAdvice, exp_alerts: []}

  - name: OnlineSpike
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_alerts_total{stream="a",kind="spike"}', values: 2x19 3x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineSpike, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineSpike
        exp_alerts:
          - exp_labels: {severity: info, stream: a, kind: spike}
            exp_annotations:
              summary: 'a was briefly far from what was expected.'
              stream_url: 'https://o.example/#stream=a'
              runbook_url: https://o.example/runbooks#onlinespike
      - {eval_time: 45m, alertname: OnlineSpike, exp_alerts: []}

  - name: OnlinePagesPastCap
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_fleet_unexported_alerts_paging{fleet="f"}', values: 0x9 7x20 0x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlinePagesPastCap, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlinePagesPastCap
        exp_alerts:
          - exp_labels: {severity: page, fleet: f}
            exp_annotations:
              summary: '7 more streams page than have series of their own.'
              runbook_url: https://o.example/runbooks#onlinepagespastcap
      - {eval_time: 45m, alertname: OnlinePagesPastCap, exp_alerts: []}

  - name: OnlineStreamStalled
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_stalled{stream="a"}', values: 0x23 1x6 0x20}
      - {series: 'online_stalled{stream="dead in the backfill"}', values: 0x50}
      - {series: 'online_status{stream="dead in the backfill",status="no_data"}', values: 1x50}
      - {series: 'online_stalled{stream="b",instance="cut off"}', values: 1x50}
      - {series: 'online_source_up{source="s",instance="cut off"}', values: 0x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineStreamStalled, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineStreamStalled
        exp_alerts:
          - exp_labels: {severity: ticket, stream: a}
            exp_annotations:
              summary: 'a gets no events, or only invalid ones.'
              stream_url: 'https://o.example/#stream=a'
              runbook_url: https://o.example/runbooks#onlinestreamstalled
      - {eval_time: 45m, alertname: OnlineStreamStalled, exp_alerts: []}

  - name: OnlineStalledPastCap
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_fleet_stalled_streams{fleet="f"}', values: 1x9 3000x20 1x20}
      - {series: 'online_stalled{fleet="f",stream="a"}', values: 1x50}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineStalledPastCap, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineStalledPastCap
        exp_alerts:
          - exp_labels: {severity: ticket, fleet: f}
            exp_annotations:
              summary: '3000 streams have stalled, and not all have series of their own.'
              runbook_url: https://o.example/runbooks#onlinestalledpastcap
      - {eval_time: 45m, alertname: OnlineStalledPastCap, exp_alerts: []}

  - name: OnlineLabelsLate
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_label_wait_seconds{fleet="f",stream="a"}', values: 86400x9 172800x20 0x20}
      - {series: 'online_fleet_label_wait_seconds{fleet="f"}', values: 86400x9 172800x20 0x20}
      - {series: 'online_fleet_label_wait_seconds{fleet="capped"}', values: 86400x9 172800x20 0x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineLabelsLate, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineLabelsLate
        exp_alerts:
          - exp_labels: {severity: ticket, fleet: f, stream: a}
            exp_annotations:
              summary: 'a has had no label for 2d 0h 0m 0s.'
              runbook_url: https://o.example/runbooks#onlinelabelslate
          - exp_labels: {severity: ticket, fleet: capped}
            exp_annotations:
              summary: 'A stream has had no label for 2d 0h 0m 0s.'
              runbook_url: https://o.example/runbooks#onlinelabelslate
      - {eval_time: 45m, alertname: OnlineLabelsLate, exp_alerts: []}

  - name: OnlineLabelsMissing
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_fleet_expired_predictions_total{fleet="f"}', values: 0x9 100+100x20 2100x20}
      - {series: 'online_fleet_labels_total{fleet="f",outcome="scored"}', values: 0+10x50}
      - {series: 'online_fleet_expired_predictions_total{fleet="nightly"}', values: 0+1x50}
      - {series: 'online_fleet_labels_total{fleet="nightly",outcome="scored"}', values: 0 9000x49}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineLabelsMissing, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineLabelsMissing
        exp_alerts:
          - exp_labels: {severity: ticket, fleet: f}
            exp_annotations:
              summary: 'Most predictions stop waiting before their label comes.'
              runbook_url: https://o.example/runbooks#onlinelabelsmissing
      - {eval_time: 45m, alertname: OnlineLabelsMissing, exp_alerts: []}

  - name: OnlineDown
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'up{job="online",instance="i"}', values: 1x9 0x20 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineDown, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineDown
        exp_alerts:
          - exp_labels: {severity: page, job: online, instance: i}
            exp_annotations:
              summary: 'The service cannot be scraped, so no stream can page.'
              description: 'Prometheus''s Targets page gives the error; 401 means a wrong token. Otherwise read the service''s log, and start it again on the same state.'
      - {eval_time: 45m, alertname: OnlineDown, exp_alerts: []}

  - name: OnlineStorageFailing
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_storage_writable{job="online"}', values: 1x9 0x20 1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineStorageFailing, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineStorageFailing
        exp_alerts:
          - exp_labels: {severity: page, job: online}
            exp_annotations:
              summary: 'The service cannot write its state, and refuses events.'
              runbook_url: https://o.example/runbooks#onlinestoragefailing
      - {eval_time: 45m, alertname: OnlineStorageFailing, exp_alerts: []}

  - name: OnlineSourceDown
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_source_up{source="s"}', values: 1x9 0x20 1x20}
      - {series: 'online_source_up{source="briefly"}', values: 1x19 0x8 1x21}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineSourceDown, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineSourceDown
        exp_alerts:
          - exp_labels: {severity: page, source: s}
            exp_annotations:
              summary: 'The source s has failed for ten minutes, so its streams cannot page.'
              runbook_url: https://o.example/runbooks#onlinesourcedown
      - {eval_time: 45m, alertname: OnlineSourceDown, exp_alerts: []}

  - name: OnlineNearCapacity
    interval: 1m
    external_labels: {online_url: 'https://o.example'}
    input_series:
      - {series: 'online_fleet_capacity_used_ratio{fleet="f"}', values: 0.5x9 0.95x20 0.5x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: OnlineNearCapacity, exp_alerts: []}
      - eval_time: 25m
        alertname: OnlineNearCapacity
        exp_alerts:
          - exp_labels: {severity: ticket, fleet: f}
            exp_annotations:
              summary: 'The fleet is 95% full. When it is full, it refuses new streams.'
              runbook_url: https://o.example/runbooks#onlinenearcapacity
      - {eval_time: 45m, alertname: OnlineNearCapacity, exp_alerts: []}
