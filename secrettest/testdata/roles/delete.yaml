apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: delete}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [delete]}
