apiVersion: v1
kind: Namespace
metadata:
  name: shadow-system
---
apiVersion: v1
kind: Namespace
metadata:
  name: shadow-shared
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shadow-operator
  namespace: shadow-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shadow-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: shadow-operator
subjects:
  - kind: ServiceAccount
    name: shadow-operator
    namespace: shadow-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shadow-operator
  namespace: shadow-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shadow-operator
subjects:
  - kind: ServiceAccount
    name: shadow-operator
    namespace: shadow-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shadow-operator
  namespace: shadow-shared
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shadow-operator
subjects:
  - kind: ServiceAccount
    name: shadow-operator
    namespace: shadow-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shadow-leader-election
  namespace: shadow-system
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
  name: shadow-leader-election
  namespace: shadow-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shadow-leader-election
subjects:
  - kind: ServiceAccount
    name: shadow-operator
    namespace: shadow-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shadow-operator
  namespace: shadow-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: shadow-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shadow-operator
    spec:
      serviceAccountName: shadow-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: example.com/shadow-operator:latest # build and push your own
          args:
            - --leader-elect
            - --health-probe-bind-address=:8081
            - --namespace=shadow-system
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
