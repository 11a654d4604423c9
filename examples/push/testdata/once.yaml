apiVersion: v1
kind: Secret
metadata:
  name: db
stringData:
  password: First4711pw
---
apiVersion: push.example.com/v1
kind: Push
metadata:
  name: db
spec:
  path: db/app
  secret:
    name: db
  updatePolicy: None
  deletionPolicy: Delete
