apiVersion: apps/v1
kind: Deployment
metadata:
  name: forelight
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: forelight}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  # Readiness does not mean that a new replica has seen enough readings to forecast.
  minReadySeconds: 60
  template:
    metadata:
      labels: {app.kubernetes.io/name: forelight}
    spec:
      serviceAccountName: forelight
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: forelight}
      containers:
        - name: forelight
          image: forelight:0.1.0
          args: [run, --json]
          env:
            - {name: FORELIGHT_CONFIG, value: /etc/forelight/config/forelight.yaml}
            - {name: FORELIGHT_HISTORY_URL, value: "postgresql://forelight@forelight-history/forelight"}
            # Without it, the loop runs and says that its history is away.
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: forelight-history, key: password, optional: true}
          ports:
            - {name: https, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/forelight/config, readOnly: true}
            - {name: login, mountPath: /etc/forelight/login, readOnly: true}
            - {name: tokens, mountPath: /etc/forelight/tokens, readOnly: true}
            - {name: data, mountPath: /var/lib/forelight}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: forelight-config}
        - name: login
          secret: {secretName: forelight-login, defaultMode: 0440}
        - name: tokens
          secret: {secretName: forelight-tokens, defaultMode: 0440, optional: true}
        - name: data
          emptyDir: {}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: forelight
spec:
  selector: {app.kubernetes.io/name: forelight}
  ports:
    - {name: https, port: 8080, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: forelight
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: forelight}
