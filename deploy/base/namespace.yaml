apiVersion: v1
kind: Namespace
metadata:
  name: forelight
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
