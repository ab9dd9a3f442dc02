apiVersion: batch/v1
kind: Job
metadata:
  name: greenroom-migrate
  labels: {app.kubernetes.io/component: migrate}
spec:
  backoffLimit: 4
  template:
    metadata:
      labels: {app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: Never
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
        - name: migrate
          image: greenroom
          args: [migrate]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          env:
            - name: GREENROOM_DATABASE_URL
              valueFrom: {secretKeyRef: {name: greenroom, key: GREENROOM_DATABASE_URL}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
