apiVersion: gallery.example.com/v1
kind: App
metadata: {name: db, namespace: shop}
spec: {debugg: true}
---
apiVersion: v1
kind: Secret
metadata: {name: unused}
stringData:
password: Sample4711pw
