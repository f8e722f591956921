global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: online # the rule OnlineDown looks for this name
    authorization:
      credentials_file: /run/secrets/online_token
    static_configs:
      - targets: ["online:8000"]
