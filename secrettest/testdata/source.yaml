apiVersion: v1
kind: Secret
metadata: {name: database, namespace: shop}
stringData: {username: shop-admin, password: Sample4711pw}
