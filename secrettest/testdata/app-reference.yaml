apiVersion: gallery.example.com/v1
kind: App
metadata: {name: db, namespace: shop}
spec:
  passwordSecret: {name: database, key: password}
