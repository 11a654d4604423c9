---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shadow-operator
rules:
- apiGroups:
  - shadow.example.com
  resources:
  - apps
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - shadow.example.com
  resources:
  - apps/finalizers
  - apps/status
  verbs:
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shadow-operator
  namespace: shadow-shared
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shadow-operator
  namespace: shadow-system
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
