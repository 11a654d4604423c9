apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: update}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [update]}
