apiVersion: gallery.example.com/v1
kind: App
metadata: {name: db, namespace: shop}
spec:
  copies: [reports, backup]
