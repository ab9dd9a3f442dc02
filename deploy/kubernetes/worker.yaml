apiVersion: apps/v1
kind: Deployment
metadata:
  name: greenroom-worker
  labels: {app.kubernetes.io/component: worker}
spec:
  # No replicas here: scaling.yaml decides, and applying this must not undo it.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8401", prometheus.io/path: /metrics}
    spec:
      # More than GREENROOM_DRAIN_SECONDS, with time to return unfinished trials to the queue.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      # A Service named greenroom would otherwise set GREENROOM_PORT to a URL.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
      containers:
        - name: worker
          image: greenroom
          args: [worker]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          env:
            - name: GREENROOM_DATABASE_URL
              valueFrom: {secretKeyRef: {name: greenroom, key: GREENROOM_DATABASE_URL}}
            - name: GREENROOM_REDIS_URL
              valueFrom: {secretKeyRef: {name: greenroom, key: GREENROOM_REDIS_URL}}
            - name: GREENROOM_ENCRYPTION_KEY
              valueFrom: {secretKeyRef: {name: greenroom, key: GREENROOM_ENCRYPTION_KEY}}
          envFrom:
            - configMapRef: {name: greenroom-settings}
          ports:
            - {name: http, containerPort: 8401}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
