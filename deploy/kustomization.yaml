# The API and the workers on Kubernetes. docs/deploy.md says what they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: onceward

resources:
  - kubernetes/api.yaml
  - kubernetes/worker.yaml
  - kubernetes/scaling.yaml # needs KEDA

patches:
  - path: kubernetes/pod.yaml
    target: {kind: Deployment}

images:
  - {name: onceward, newName: onceward, newTag: latest} # where you pushed it

configMapGenerator: # a change renames the ConfigMap, which restarts the pods one by one
  - name: onceward
    files: [onceward.yaml]
