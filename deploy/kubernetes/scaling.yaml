# It needs KEDA, and a Prometheus that scrapes the API. Without them, leave this file out of kustomization.yaml.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: greenroom-worker
spec:
  scaleTargetRef: {name: greenroom-worker}
  # Never 0: workers also send webhooks and do upkeep.
  minReplicaCount: 1
  # Each process holds up to GREENROOM_DATABASE_CONNECTIONS connections, and Postgres allows 100 by default.
  maxReplicaCount: 5
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: max(greenroom_queue_depth{namespace="greenroom"}) + max(greenroom_trials_running{namespace="greenroom"})
        threshold: "256"
        # The figures are absent while Postgres is down, which must not read as an empty queue.
        ignoreNullValues: "false"
