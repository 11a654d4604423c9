apiVersion: demo.example.com/v1
kind: App
metadata:
  name: shop
spec:
  image: nginx:1.29
  databaseHost: db.example.com
