---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: apply-operator
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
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
  - apply.example.com
  resources:
  - sites
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apply.example.com
  resources:
  - sites/finalizers
  verbs:
  - update
- apiGroups:
  - apply.example.com
  resources:
  - sites/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
