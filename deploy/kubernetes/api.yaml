apiVersion: apps/v1
kind: Deployment
metadata:
  name: onceward-api
spec:
  replicas: 2
  selector:
    matchLabels: {app: onceward-api}
  template:
    metadata:
      labels: {app: onceward-api}
    spec:
      containers:
        - name: onceward
          args: [api, --listen, "0.0.0.0:8080", --shutdown-delay, 5s] # until the Service has stopped routing to the pod
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: onceward-api}}}
---
apiVersion: v1
kind: Service
metadata:
  name: onceward-api
spec:
  selector: {app: onceward-api}
  ports: [{name: http, port: 8080, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: onceward-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: onceward-api}
