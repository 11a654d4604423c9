apiVersion: pki.example.com/v1
kind: Cluster
metadata:
  name: orders
  annotations:
    # Each new value asks for one rotation.
    pki.example.com/rotate-ca: "1"
    pki.example.com/rotate-signing-key: "1"
spec:
  image: example.com/db-server:1 # use your own
  replicas: 3
  clientTemplates:
    DATABASE_URL: postgresql://{{ .username }}:{{ .password | urlquery }}@{{ .host }}:{{ .port }}/app?sslmode=verify-full&sslrootcert=/etc/db/ca.crt
