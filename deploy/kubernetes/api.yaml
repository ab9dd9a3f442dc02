apiVersion: apps/v1
kind: Deployment
metadata:
  name: greenroom-api
  labels: {app.kubernetes.io/component: api}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8400", prometheus.io/path: /metrics}
    spec:
      # More than GREENROOM_API_NOTICE_SECONDS and GREENROOM_API_DRAIN_SECONDS together.
      terminationGracePeriodSeconds: 140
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
        - name: api
          image: greenroom
          args: [api]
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
            - name: GREENROOM_OPERATOR_KEY
              valueFrom: {secretKeyRef: {name: greenroom, key: GREENROOM_OPERATOR_KEY}}
          envFrom:
            - configMapRef: {name: greenroom-settings}
          ports:
            - {name: http, containerPort: 8400}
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
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
---
apiVersion: v1
kind: Service
metadata:
  name: greenroom-api
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: greenroom-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: api}
