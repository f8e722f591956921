route:
  receiver: nobody # severity "info" is for dashboards
  # Not by stream: when one cause moves a thousand streams, a team gets one notification.
  group_by: [job, fleet, team, severity]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # A stream's own labels arrive here. To send a team its pages, put a route like this first:
    # - matchers: [team="checkout", severity="page"]
    #   receiver: checkout-pager
    - matchers: [severity="page"]
      receiver: pager
      group_interval: 1m # a second incident, or one that worsens, waits so long
    - matchers: [severity="ticket"]
      receiver: tickets

# Replace the webhooks with your pager and your ticket queue.
receivers:
  - name: nobody
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/page
        send_resolved: true
  - name: tickets
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket
        send_resolved: true
