apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accounts.example.com
spec:
  group: example.com
  names: {kind: Account, plural: accounts}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [user]
            properties:
              user: {type: string, enum: [shop, admin]}
---
apiVersion: example.com/v1
kind: Account
metadata:
  name: shop
spec:
  user: shop
