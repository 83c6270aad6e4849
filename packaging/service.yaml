# Several API servers behind one address: docs/reference/api.md. Apply daemonset.yaml first, and make the Secret
# `api`, with `ledger-url` and `acme-token`. The image needs git.
apiVersion: v1
kind: ConfigMap
metadata:
  name: api
  namespace: ams
data:
  policy.yaml: |
    ledger: {url_file: /etc/ams/secrets/ledger-url}
    server:
      tenants:
        acme:
          token_file: /etc/ams/secrets/acme-token
          # Each server has a clone of its own, and keeps the branches of its own attempts.
          repos: {shop: /var/lib/ams/shop.git}
          requests_per_minute: 600
---
# For clients. Put TLS in front of it.
apiVersion: v1
kind: Service
metadata:
  name: api
  namespace: ams
spec:
  selector:
    app.kubernetes.io/name: ams-api
  ports:
    - {name: http, port: 80, targetPort: http}
---
# It gives each server the name by which the others forward to it.
apiVersion: v1
kind: Service
metadata:
  name: servers
  namespace: ams
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: ams-api
  ports:
    - {name: http, port: 8080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: api
  namespace: ams
spec:
  serviceName: servers
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: ams-api
  # Replacing a pod ends its running attempts, so the operator picks the moment.
  updateStrategy:
    type: OnDelete
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ams-api
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: api
          image: registry.example.com/ams-worker:0.2.0
          command: [ams, serve, --listen, "0.0.0.0:8080", --allow-plain-http, --url, "http://$(POD).servers.ams.svc:8080"]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: AMS_POLICY, value: /etc/ams/policy/policy.yaml}
            - {name: AMS_STATE_DIR, value: /var/lib/ams/state}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: socket, mountPath: /run/ams, readOnly: true}
            - {name: policy, mountPath: /etc/ams/policy, readOnly: true}
            - {name: secrets, mountPath: /etc/ams/secrets, readOnly: true}
            - {name: state, mountPath: /var/lib/ams}
      volumes:
        - {name: socket, hostPath: {path: /run/ams, type: Directory}}
        - {name: policy, configMap: {name: api}}
        - {name: secrets, secret: {secretName: api}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
