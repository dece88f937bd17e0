apiVersion: forelight.dev/v1alpha1
kind: OpticalService
metadata:
  name: gold
spec:
  mode: 100G-SC
  route: [A-B]
  slots: [761, 768]
  a: {device: XPDR-A, ports: [XPDR1-NETWORK1, XPDR1-NETWORK2], selector: svc-1}
  z: {device: XPDR-B, ports: [XPDR1-NETWORK1, XPDR1-NETWORK2], selector: svc-1}
  adopt: true
  labels: {customer: Acme}
