# Alertmanager for the rules in alerts.yaml. Put your own receiver in place of the webhook.
route:
  receiver: night-shift
  # One cut takes many services down, and should be one message.
  group_by: [alertname]
  group_wait: 10s
  group_interval: 1m
receivers:
  - name: night-shift
    webhook_configs:
      - url: https://tickets.example.net/alerts
