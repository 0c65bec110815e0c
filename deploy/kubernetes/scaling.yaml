apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: onceward-worker
spec:
  scaleTargetRef: {name: onceward-worker}
  minReplicaCount: 2 # never zero: workers also end leases, notify panels and prune
  maxReplicaCount: 8 # each holds up to 8 database connections
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 300
          policies: [{type: Pods, value: 1, periodSeconds: 60}]
  triggers:
    # One worker for each 200 jobs that wait for one. Those behind a pause or an open breaker do not.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        threshold: "200"
        ignoreNullValues: "false" # without data, keep the workers that there are
        query: |
          sum(max by (supplier) (
            (onceward_fleet_backlog_jobs + onceward_fleet_due_jobs)
            * (1 - onceward_fleet_supplier_paused) * (1 - onceward_fleet_breaker_open)
          ))
