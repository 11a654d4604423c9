---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: clusters.pki.example.com
spec:
  group: pki.example.com
  names:
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    singular: cluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Cluster is a group of database servers. Its Service and its StatefulSet
          have the same name.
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
            description: ClusterSpec is the desired state of a Cluster.
            properties:
              clientTemplates:
                additionalProperties:
                  type: string
                description: |-
                  ClientTemplates adds keys to the Secret NAME-client. Each value is a template, such as
                  "PGPASSWORD={{ .password | shellquote }}", that can name the Secret's built-in keys.
                type: object
              image:
                description: Image is the servers' container image.
                minLength: 1
                type: string
              replicas:
                default: 3
                description: Replicas is the number of servers.
                format: int32
                maximum: 50
                minimum: 1
                type: integer
              trustedCAs:
                description: |-
                  TrustedCAs holds the PEM certificates of further CAs that the servers trust, such as that of
                  a cluster that replicates from this one.
                maxLength: 65536
                type: string
            required:
            - image
            type: object
          status:
            description: ClusterStatus is the observed state of a Cluster.
            properties:
              ca:
                description: CA says how far the replacement of the CA has come.
                properties:
                  abandonedAt:
                    description: AbandonedAt is when the last rotation was abandoned.
                      It is cleared when another starts.
                    format: date-time
                    type: string
                  key:
                    description: Key is the data key that rotates.
                    type: string
                  name:
                    description: |-
                      Name names the rotation that is in progress or waits for its window. Annotate the Secret
                      with secretkit/force=NAME or secretkit/abandon=NAME to act on it.
                    type: string
                  reason:
                    description: Reason is why the value is being replaced.
                    type: string
                  since:
                    description: Since is when the stage began, or the wait for the
                      window.
                    format: date-time
                    type: string
                  stage:
                    description: Stage is Proposed or Published, or empty if no rotation
                      is in progress.
                    type: string
                  waitingFor:
                    description: WaitingFor tells a person what holds the rotation.
                    type: string
                type: object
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
              signingKey:
                description: SigningKey says how far the replacement of the signing
                  key has come.
                properties:
                  abandonedAt:
                    description: AbandonedAt is when the last rotation was abandoned.
                      It is cleared when another starts.
                    format: date-time
                    type: string
                  key:
                    description: Key is the data key that rotates.
                    type: string
                  name:
                    description: |-
                      Name names the rotation that is in progress or waits for its window. Annotate the Secret
                      with secretkit/force=NAME or secretkit/abandon=NAME to act on it.
                    type: string
                  reason:
                    description: Reason is why the value is being replaced.
                    type: string
                  since:
                    description: Since is when the stage began, or the wait for the
                      window.
                    format: date-time
                    type: string
                  stage:
                    description: Stage is Proposed or Published, or empty if no rotation
                      is in progress.
                    type: string
                  waitingFor:
                    description: WaitingFor tells a person what holds the rotation.
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must start with a letter, and have at most 52 letters,
            digits and dashes
          rule: self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')
    served: true
    storage: true
    subresources:
      status: {}
