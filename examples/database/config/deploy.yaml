apiVersion: v1
kind: Namespace
metadata:
  name: database-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: database-operator
  namespace: database-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: database-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: database-operator
subjects:
  - kind: ServiceAccount
    name: database-operator
    namespace: database-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: database-leader-election
  namespace: database-system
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
  name: database-leader-election
  namespace: database-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: database-leader-election
subjects:
  - kind: ServiceAccount
    name: database-operator
    namespace: database-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: database-operator
  namespace: database-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: database-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: database-operator
    spec:
      serviceAccountName: database-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: example.com/database-operator:latest # build and push your own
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
