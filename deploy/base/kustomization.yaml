apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: forelight
labels:
  - pairs: {app.kubernetes.io/name: forelight}
resources:
  - namespace.yaml
  - crds.yaml
  - rbac.yaml
  - workload.yaml
  - history.yaml
