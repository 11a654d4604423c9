apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apps.gallery.example.com
spec:
  group: gallery.example.com
  names: {kind: App, listKind: AppList, plural: apps, singular: app}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                labels: {type: object, additionalProperties: {type: string}}
                host:
                  type: string
                  enum: [db.example.com, replica.example.com, standby.example.com]
                  default: db.example.com
                debug: {type: boolean}
                cache: {type: boolean}
                copies: {type: array, items: {type: string}}
                passwordSecret:
                  type: object
                  required: [name, key]
                  properties: {namespace: {type: string}, name: {type: string}, key: {type: string}}
            status:
              type: object
              properties:
                secretName: {type: string}
                url: {type: string}
                conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}
