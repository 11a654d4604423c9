# Apply this in the second cluster, and give the operator a kubeconfig for this service account.
apiVersion: v1
kind: Namespace
metadata:
  name: shadow-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shadow-delivery
  namespace: shadow-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shadow-delivery
  namespace: shadow-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shadow-delivery
  namespace: shadow-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shadow-delivery
subjects:
  - kind: ServiceAccount
    name: shadow-delivery
    namespace: shadow-system
