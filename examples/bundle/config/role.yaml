---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bundle-operator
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
  - bundle.example.com
  resources:
  - revisions
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - bundle.example.com
  resources:
  - revisions/finalizers
  - revisions/status
  verbs:
  - update
