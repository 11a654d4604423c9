apiVersion: pki.example.com/v1
kind: Cluster
metadata:
  name: orders
spec:
  certificates:
    caSecretName: company
