apiVersion: v1
kind: Namespace
metadata:
  name: apply-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: apply-operator
  namespace: apply-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: apply-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: apply-operator
subjects:
  - kind: ServiceAccount
    name: apply-operator
    namespace: apply-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: apply-leader-election
  namespace: apply-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: apply-leader-election
  namespace: apply-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: apply-leader-election
subjects:
  - kind: ServiceAccount
    name: apply-operator
    namespace: apply-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: apply-operator
  namespace: apply-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: apply-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: apply-operator
    spec:
      serviceAccountName: apply-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: example.com/apply-operator:latest # build and push your own
          args:
            - --leader-elect
            - --health-probe-bind-address=:8081
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
