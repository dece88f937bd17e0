apiVersion: apps/v1
kind: Deployment
metadata:
  name: forelight
spec:
  # Each pod has a ring of its own, so two must never share the records.
  replicas: 1
  strategy: {type: Recreate, rollingUpdate: null}
  minReadySeconds: 0
  template:
    spec:
      initContainers:
        - name: emulator
          image: forelight:0.1.0
          restartPolicy: Always
          args: [emulate, --dir, /var/lib/forelight/lab, --json]
          startupProbe:
            exec:
              command: [test, -f, /var/lib/forelight/lab/forelight.yaml]
            periodSeconds: 1
            failureThreshold: 60
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/forelight}
            - {name: tmp, mountPath: /tmp}
        - name: merge-config
          image: forelight:0.1.0
          command:
            - python
            - -c
            - |
              import pathlib, sys, yaml
              emulated, settings, merged = map(pathlib.Path, sys.argv[1:])
              merged.write_text(yaml.safe_dump(yaml.safe_load(emulated.read_text()) | yaml.safe_load(settings.read_text())))
          args:
            - /var/lib/forelight/lab/forelight.yaml
            - /etc/forelight/config/settings.yaml
            - /var/lib/forelight/lab/cluster.yaml
          resources:
            limits: {cpu: 500m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/forelight/config, readOnly: true}
            - {name: data, mountPath: /var/lib/forelight}
      containers:
        - name: forelight
          env:
            - {name: FORELIGHT_CONFIG, value: /var/lib/forelight/lab/cluster.yaml}
      volumes:
        - name: login
          secret: {optional: true}
