apiVersion: forelight.dev/v1alpha1
kind: Restoration
metadata:
  name: roadworks
spec:
  service: svc-1
  avoid: [A-B]
  requested_by: planning
