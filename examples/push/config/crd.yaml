---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: pushes.push.example.com
spec:
  group: push.example.com
  names:
    kind: Push
    listKind: PushList
    plural: pushes
    singular: push
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.path
      name: Path
      type: string
    - jsonPath: .spec.updatePolicy
      name: Policy
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Push puts a generated password, or the keys of a Secret, into
          a store.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: PushSpec says what to push, and where.
            properties:
              deletionPolicy:
                default: Retain
                description: |-
                  DeletionPolicy is Retain or Delete, in any letter case. With Delete, deleting the Push
                  removes the values that it wrote.
                pattern: (?i)^\s*(Retain|Delete)?\s*$
                type: string
              generate:
                description: Generate pushes a random password.
                properties:
                  key:
                    description: Key defaults to "password".
                    maxLength: 253
                    pattern: ^[\w.-]*$
                    type: string
                  length:
                    description: Length defaults to 32. A change applies from the
                      next rotation.
                    maximum: 1024
                    minimum: 8
                    type: integer
                type: object
              path:
                description: |-
                  Path is relative to the namespace's folder in the store, such as "db/app". It is
                  immutable, because the operator would lose track of the values at the old path.
                maxLength: 253
                pattern: ^\w[\w.-]*(/\w[\w.-]*)*$
                type: string
                x-kubernetes-validations:
                - message: cannot change; create another Push
                  rule: self == oldSelf
              secret:
                description: Secret pushes the keys of a Secret in the same namespace.
                properties:
                  keys:
                    description: Keys lists the keys to push. It defaults to all of
                      the Secret's keys.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              updatePolicy:
                default: None
                description: |-
                  UpdatePolicy is None or Replace, in any letter case. None writes only keys that are
                  absent. Replace keeps the values in sync with the Secret and allows rotation.
                pattern: (?i)^\s*(None|Replace)?\s*$
                type: string
            required:
            - path
            type: object
            x-kubernetes-validations:
            - message: set exactly one of generate and secret
              rule: has(self.generate) != has(self.secret)
          status:
            description: PushStatus reports the result of the last reconcile. The
              operator bases no decision on it.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
