# For the Prometheus Operator. It needs two Secrets in Forelight's namespace: forelight-scrape, with a read-only
# `token`, and forelight-tls, whose certificate web.tls names and is made out to `serverName`.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: forelight
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: forelight}
  podMetricsEndpoints:
    - port: https
      scheme: https
      interval: 15s
      authorization:
        credentials: {name: forelight-scrape, key: token}
      tlsConfig:
        serverName: forelight
        ca:
          secret: {name: forelight-tls, key: ca.crt}
