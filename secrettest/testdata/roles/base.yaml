apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: base}
rules:
  - {apiGroups: [gallery.example.com], resources: [apps], verbs: [get, list, watch, update]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create]}
