apiVersion: database.example.com/v1
kind: Database
metadata:
  name: orders
  annotations:
    # Each new value asks for one rotation.
    database.example.com/rotate-password: "1"
    database.example.com/rotate-ca: "1"
spec:
  maxPasswordAgeDays: 30
  # To bring your own:
  # passwordSecretName: orders-password
  # caSecretName: company-ca
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels:
    # The operator rolls these pods, and waits for them, at each rotation.
    database.example.com/client-of: orders
spec:
  replicas: 2
  selector:
    matchLabels:
      app: shop
  template:
    metadata:
      labels:
        app: shop
    spec:
      containers:
        - name: shop
          image: valkey/valkey:9.1
          command:
            - sh
            - -c
            - while sleep 1; do valkey-cli -h orders --tls --cacert /tls/ca.crt --cert /tls/tls.crt --key /tls/tls.key --user app ping; done
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: orders-app, key: password}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: orders-client-tls}
