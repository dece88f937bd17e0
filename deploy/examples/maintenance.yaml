# The link is clear by the start, and its services come home afterwards. Deleting this ends the window.
apiVersion: forelight.dev/v1alpha1
kind: Maintenance
metadata:
  name: new-bridge
spec:
  places: [A-B]
  start: "2030-03-06T22:00:00Z"
  end: "2030-03-07T04:00:00Z"
  reason: the cable moves to the new bridge
