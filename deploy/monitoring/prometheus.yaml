# Prometheus beside `forelight run` on one machine. Make its token first:
#   forelight token add prometheus > forelight.token
global: {evaluation_interval: 15s}
rule_files: [alerts.yaml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
scrape_configs:
  - job_name: forelight
    scrape_interval: 15s
    authorization: {credentials_file: forelight.token}
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # From another machine, add:
    # scheme: https
    # tls_config: {ca_file: forelight.db.tls.crt}
