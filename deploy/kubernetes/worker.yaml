apiVersion: apps/v1
kind: Deployment
metadata:
  name: onceward-worker
spec: # KEDA sets the replicas
  selector:
    matchLabels: {app: onceward-worker}
  template:
    metadata:
      labels: {app: onceward-worker}
    spec:
      containers:
        - name: onceward
          args: [worker, --listen, "0.0.0.0:8080"]
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: onceward-worker}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: onceward-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: onceward-worker}
