global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: tapewise  # the alerts and dashboards ask for this name
    static_configs:
      - targets: ["paper:8710"]
