# The history that the replicas share. Restorations do not depend on it, so one pod is enough.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: forelight-history
spec:
  serviceName: forelight-history
  selector:
    matchLabels: {app.kubernetes.io/name: forelight-history}
  template:
    metadata:
      labels: {app.kubernetes.io/name: forelight-history}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgresql
          image: postgres:18
          env:
            - {name: POSTGRES_USER, value: forelight}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: forelight-history, key: password}
          ports:
            - {name: postgresql, containerPort: 5432}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=forelight]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: tmp, mountPath: /var/run/postgresql, subPath: run}
            - {name: tmp, mountPath: /tmp, subPath: tmp}
      volumes:
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: forelight-history
spec:
  selector: {app.kubernetes.io/name: forelight-history}
  ports:
    - {name: postgresql, port: 5432, targetPort: postgresql}
