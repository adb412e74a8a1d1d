# Each alert goes to a webhook. Put your own receiver here: Alertmanager also has Telegram, Slack and mail.
route:
  receiver: operator
  group_by: [alertname, instance]
  group_wait: 10s
  group_interval: 5m
  repeat_interval: 4h

receivers:
  - name: operator
    webhook_configs:
      - url: http://127.0.0.1:5001/
