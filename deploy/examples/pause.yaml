apiVersion: forelight.dev/v1alpha1
kind: Pause
metadata:
  name: upgrade
spec:
  by: operations
  reason: the ROADMs are being upgraded
