apiVersion: gallery.example.com/v1
kind: App
metadata:
  name: orders.primary.europe-west.payments.production.databases.example.com
  namespace: shop
spec: {}
