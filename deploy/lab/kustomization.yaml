# Forelight with an emulated ring in the same pod, since the emulator listens on loopback alone.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: forelight-lab
resources:
  - ../base
configMapGenerator:
  - name: forelight-config
    files: [settings.yaml]
patches:
  - path: emulator.yaml
  - path: no-history.yaml
