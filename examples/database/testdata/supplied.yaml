apiVersion: database.example.com/v1
kind: Database
metadata:
  name: orders
spec:
  passwordSecretName: mine
---
apiVersion: v1
kind: Secret
metadata:
  name: mine
stringData:
  password: Sample0815pw
