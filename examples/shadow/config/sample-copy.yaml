# The administrator shares a pull secret with the namespaces default and shop.
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: shadow-shared
  annotations:
    secretkit/shared-with: default, shop
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths":{"registry.example.com":{"username":"puller","password":"change-me"}}}'
---
apiVersion: shadow.example.com/v1
kind: App
metadata:
  name: blog
spec:
  username: blog-backend
  pullSecret: registry
