apiVersion: apply.example.com/v1
kind: Site
metadata:
  name: shop
  labels:
    example.com/team: payments
spec:
  image: example.com/shop:1.0
  tokenSecretName: shop-token
  config:
    theme: dark
  users: [ann, bob]
---
apiVersion: v1
kind: Secret
metadata:
  name: shop-token
stringData:
  token: change-me-0815
