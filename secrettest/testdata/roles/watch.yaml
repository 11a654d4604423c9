apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: watch}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
