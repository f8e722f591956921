# Only severity "page" should wake anyone. The runbooks are in docs/deploy.md.
groups:
  - name: online-streams
    rules:
      - alert: OnlineExcessLoss
        # The value is the correctable share, or -1 for a stream past the cap, which exports only its alerts.
        expr: |
          (online_correctable_share and ignoring (kind) online_alert_paging{kind="excess_loss"} == 1)
          or ignoring (kind)
          -sum without (kind) (online_alert_paging{kind="excess_loss"} == 1)
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.stream }} has changed, or its model has drifted.{{ if gt $value 0.0 }} A simple correction would have cut its recent loss by {{ $value | humanizePercentage }}.{{ end }}"
          runbook: docs/deploy.md#onlineexcessloss

      - alert: OnlineNoise
        expr: online_alert_paging{kind="noise"} == 1
        labels: {severity: page}
        annotations:
          summary: "The loss of {{ $labels.stream }} rose, and no simple correction helps."
          runbook: docs/deploy.md#onlinenoise

      - alert: OnlineSpike
        # On a fast stream a spike is over between two scrapes, so the counter is asked too.
        expr: |
          increase(online_alerts_total{kind="spike"}[15m]) > 0 or online_alert_firing{kind="spike"} == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.stream }} had events far beyond anything that it has shown."
          runbook: docs/deploy.md#onlinespike

      - alert: OnlinePagesPastCap
        expr: online_fleet_unexported_alerts_paging > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} more streams page than have series of their own."
          runbook: docs/deploy.md#onlinepagespastcap

      - alert: OnlineStreamStalled
        expr: online_status{status="no_data"} == 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.stream }} gets no events, or only invalid ones."
          runbook: docs/deploy.md#onlinestreamstalled

      - alert: OnlineStalledPastCap
        expr: |
          online_fleet_streams{status="no_data"}
          > on (job, instance, fleet, worker)
          sum by (job, instance, fleet, worker) (
            online_status{status="no_data"} or 0 * online_fleet_streams{status="no_data"}
          )
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} streams have stalled, and not all have series of their own."
          runbook: docs/deploy.md#onlinestalledpastcap

      - alert: OnlineLabelsMissing
        expr: |
          rate(online_fleet_expired_predictions_total[10m])
          > ignoring (outcome) rate(online_fleet_labels_total{outcome="scored"}[10m])
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Most predictions stop waiting before their label comes."
          runbook: docs/deploy.md#onlinelabelsmissing

  - name: online-service
    rules:
      - alert: OnlineDown
        expr: up{job="online"} == 0 or absent(up{job="online"})
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The service cannot be scraped, so no stream can page."
          runbook: docs/deploy.md#onlinedown

      - alert: OnlineStorageFailing
        expr: online_storage_writable == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The service cannot write its state, and refuses events."
          runbook: docs/deploy.md#onlinestoragefailing

      - alert: OnlineSourceDown
        expr: online_source_up == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The source {{ $labels.source }} cannot be read."
          runbook: docs/deploy.md#onlinesourcedown

      - alert: OnlineNearCapacity
        expr: online_fleet_capacity_used_ratio > 0.9
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The fleet is {{ $value | humanizePercentage }} full. When it is full, it refuses new streams."
          runbook: docs/deploy.md#onlinenearcapacity
