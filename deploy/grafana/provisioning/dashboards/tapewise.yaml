apiVersion: 1
providers:
  - name: tapewise
    type: file
    options:
      path: /etc/grafana/dashboards
