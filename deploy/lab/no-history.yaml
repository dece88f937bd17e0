# A new pod has a new ring, so the history of the last one would only mislead it.
$patch: delete
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: forelight-history
---
$patch: delete
apiVersion: v1
kind: Service
metadata:
  name: forelight-history
