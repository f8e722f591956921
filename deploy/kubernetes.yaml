# kubectl create secret generic online --from-literal=token=$(openssl rand -hex 24)
# kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: online
data:
  online.toml: |
    pages_per_week = 1  # any setting of docs/service.md; max_bytes follows the memory limit below
---
apiVersion: v1
kind: Service
metadata:
  name: online
  labels: {app.kubernetes.io/name: online}
spec:
  selector: {app.kubernetes.io/name: online}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: online
spec:
  replicas: 1 # a second would learn its own model from half of the events
  serviceName: online
  selector:
    matchLabels: {app.kubernetes.io/name: online}
  template:
    metadata:
      labels: {app.kubernetes.io/name: online}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: online
          image: online:0.1.0 # build it from deploy/Dockerfile, and push it to your registry
          args: [serve, --config, /etc/online/online.toml]
          env:
            - name: ONLINE_TOKEN
              valueFrom:
                secretKeyRef: {name: online, key: token}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # Not /readyz: on a full disk that would take the only replica's reports and predictions away too.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/online}
            - {name: config, mountPath: /etc/online, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: online}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
