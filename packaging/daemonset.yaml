# One host agent on each node. A pod uses it by mounting the node's /run/ams: docs/recipes/containers.md.
apiVersion: v1
kind: Namespace
metadata:
  name: ams
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: agent
  namespace: ams
data:
  policy.yaml: |
    server:
      socket_group: 1000
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  namespace: ams
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ams
  # Replacing the pod ends the node's running attempts, so the operator picks the moment.
  updateStrategy:
    type: OnDelete
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ams
    spec:
      # The agent knows callers by their process ids.
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: agent
          image: registry.example.com/ams:0.2.0
          securityContext:
            # This also gives it the node's cgroup namespace, and a writable cgroup2.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          volumeMounts:
            - {name: socket, mountPath: /run/ams}
            - {name: policy, mountPath: /etc/ams, readOnly: true}
      volumes:
        - name: socket
          hostPath: {path: /run/ams, type: DirectoryOrCreate}
        - name: policy
          configMap: {name: agent}
