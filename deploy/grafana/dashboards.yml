apiVersion: 1
providers:
  - name: online
    type: file
    options:
      path: /etc/grafana/dashboards
