# Only severity "page" should wake anyone.
# Links go to the address that Prometheus scrapes. If people reach the service under another, give Prometheus
# the external label online_url, such as https://online.example.com.
groups:
  - name: online-streams
    rules:
      - alert: OnlineExcessLoss
        # The label alert_start is new for each alert, so an incident that worsens notifies anew.
        expr: |
          online_alert_info{kind="excess_loss"} and ignoring (alert_start, alert_direction) online_alert_paging == 1
        labels: {severity: page}
        annotations:
          # The numbers change while an alert fires, so they are looked up, and are no labels of it.
          summary: &incident |-
            {{- $of := printf "{stream=%q,kind=%q,fleet=%q,job=%q,instance=%q,worker=%q}" $labels.stream $labels.kind $labels.fleet $labels.job $labels.instance $labels.worker -}}
            {{- define "number" }}{{ if or (ge . 1000.0) (le . -1000.0) }}{{ printf "%.0f" . }}{{ else }}{{ printf "%.4g" . }}{{ end }}{{ end -}}
            {{- $labels.stream -}}
            {{- if eq $labels.kind "noise" }} has become noisier
            {{- else if eq $labels.kind "version" }} has a version that is worse than the one before
            {{- else if eq $labels.kind "input" }} has a broken input
            {{- else if $labels.alert_direction }} is {{ $labels.alert_direction }}
            {{- else }} has changed
            {{- end -}}
            {{- range query (print "online_alert_observed" $of) -}}
              : {{ if eq $labels.kind "noise" "version" }}an error of {{ end }}{{ template "number" .Value }}
              {{- range query (print "online_alert_expected" $of) }} where {{ template "number" .Value }} was expected{{ end }}
            {{- end -}}
            {{- range query (printf "floor(online_alert_began_timestamp_seconds%s)" $of) -}}
              , since {{ .Value | humanizeTimestamp | reReplaceAll " [+]0000" "" }}
            {{- end }}.
          description: &cause |-
            {{- $of := printf "{stream=%q,kind=%q,fleet=%q,job=%q,instance=%q,worker=%q}" $labels.stream $labels.kind $labels.fleet $labels.job $labels.instance $labels.worker -}}
            {{- range query (print "online_alert_cause_info" $of) }}{{ with .Labels.model_version }}Version {{ . }}. {{ end }}{{ or .Labels.cause .Labels.features }}{{ end -}}
          stream_url: &stream_url '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/#stream={{ urlquery $labels.stream }}'
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlineexcessloss'

      - alert: OnlineNoise
        expr: |
          online_alert_info{kind="noise"} and ignoring (alert_start, alert_direction) online_alert_paging == 1
        labels: {severity: page}
        annotations:
          summary: *incident
          description: *cause
          stream_url: *stream_url
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinenoise'

      - alert: OnlineBadRelease
        expr: |
          online_alert_info{kind="version"} and ignoring (alert_start, alert_direction) online_alert_paging == 1
        labels: {severity: page}
        annotations:
          summary: *incident
          description: *cause
          stream_url: *stream_url
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinebadrelease'

      - alert: OnlineBrokenInput
        expr: |
          online_alert_info{kind="input"} and ignoring (alert_start, alert_direction) online_alert_paging == 1
        labels: {severity: page}
        annotations:
          summary: *incident
          description: *cause
          stream_url: *stream_url
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinebrokeninput'

      - alert: OnlineInputFault
        expr: |
          online_alert_info{kind="input"} unless ignoring (alert_start, alert_direction) online_alert_paging == 1
        labels: {severity: ticket}
        annotations:
          summary: *incident
          description: *cause
          stream_url: *stream_url
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlineinputfault'

      - alert: OnlineModelAdvice
        expr: |
          online_correctable_share
          and online_watching
          and ignoring (kind) online_alert_firing{kind="excess_loss"} == 1
          unless ignoring (kind) online_alert_paging{kind="excess_loss"} == 1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "A correction would have cut the recent loss of {{ $labels.stream }} by {{ $value | humanizePercentage }}."
          stream_url: *stream_url
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinemodeladvice'

      - alert: OnlineSpike
        # On a fast stream a spike is over between two scrapes, so the counter is asked too.
        expr: |
          increase(online_alerts_total{kind="spike"}[15m]) > 0 or online_alert_firing{kind="spike"} == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.stream }} was briefly far from what was expected."
          stream_url: *stream_url
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinespike'

      - alert: OnlinePagesPastCap
        expr: online_fleet_unexported_alerts_paging > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} more streams page than have series of their own."
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinepagespastcap'

      - alert: OnlineStreamStalled
        # While a source is down its streams all stall, and OnlineSourceDown says why.
        expr: online_stalled == 1 unless on (job, instance) online_source_up == 0
        for: 30s
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.stream }} gets no events, or only invalid ones."
          stream_url: *stream_url
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinestreamstalled'

      - alert: OnlineStalledPastCap
        expr: |
          online_fleet_stalled_streams
          > on (job, instance, fleet, worker)
          sum by (job, instance, fleet, worker) (online_stalled or 0 * online_fleet_stalled_streams)
          unless on (job, instance) online_source_up == 0
        for: 30s
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} streams have stalled, and not all have series of their own."
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinestalledpastcap'

      - alert: OnlineLabelsLate
        # Long enough for nightly labels. The fleet's figure speaks for streams past the cap.
        expr: |
          online_label_wait_seconds > 36 * 3600
          or on (job, instance, fleet, worker) online_fleet_label_wait_seconds > 36 * 3600
        labels: {severity: ticket}
        annotations:
          summary: '{{ or $labels.stream "A stream" }} has had no label for {{ $value | humanizeDuration }}.'
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinelabelslate'

      - alert: OnlineLabelsMissing
        # Labels may come in one batch a day, so a few predictions that expire between batches are no fault.
        expr: |
          rate(online_fleet_expired_predictions_total[10m])
          > ignoring (outcome) rate(online_fleet_labels_total{outcome="scored"}[10m])
          > ignoring (outcome) rate(online_fleet_labels_total{outcome="scored"}[25h]) / 4
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Most predictions stop waiting before their label comes."
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinelabelsmissing'

  - name: online-service
    rules:
      - alert: OnlineDown
        expr: up{job="online"} == 0 or absent(up{job="online"})
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The service cannot be scraped, so no stream can page."
          # The service cannot serve this runbook.
          description: "Prometheus's Targets page gives the error; 401 means a wrong token. Otherwise read the service's log, and start it again on the same state."

      - alert: OnlineStorageFailing
        expr: online_storage_writable == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "The service cannot write its state, and refuses events."
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinestoragefailing'

      - alert: OnlineSourceDown
        expr: online_source_up == 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "The source {{ $labels.source }} has failed for ten minutes, so its streams cannot page."
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinesourcedown'

      - alert: OnlineNearCapacity
        expr: online_fleet_capacity_used_ratio > 0.9
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "The fleet is {{ $value | humanizePercentage }} full. When it is full, it refuses new streams."
          runbook_url: '{{ or $externalLabels.online_url (print "http://" $labels.instance) }}/runbooks#onlinenearcapacity'
