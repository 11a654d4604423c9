---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager-role
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - demo.example.com
  resources:
  - apps
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - demo.example.com
  resources:
  - apps/finalizers
  - apps/status
  verbs:
  - update
