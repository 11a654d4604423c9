apiVersion: v1
kind: Namespace
metadata:
  name: pki-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pki-operator
  namespace: pki-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pki-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: pki-operator
subjects:
  - kind: ServiceAccount
    name: pki-operator
    namespace: pki-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pki-leader-election
  namespace: pki-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pki-leader-election
  namespace: pki-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pki-leader-election
subjects:
  - kind: ServiceAccount
    name: pki-operator
    namespace: pki-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pki-operator
  namespace: pki-system
spec:
  replicas: 2 # both serve the webhook
  selector:
    matchLabels:
      app.kubernetes.io/name: pki-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pki-operator
    spec:
      serviceAccountName: pki-operator
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: example.com/pki-operator:latest # build and push your own
          args:
            - --leader-elect
            - --health-probe-bind-address=:8081
          ports:
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: pki-webhook
  namespace: pki-system
spec:
  selector:
    app.kubernetes.io/name: pki-operator
  ports:
    - {port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: pki-operator
webhooks:
  - name: clusters.pki.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: # The operator adds the caBundle.
      service: {name: pki-webhook, namespace: pki-system, path: /validate-pki-example-com-v1-cluster}
    rules:
      - apiGroups: [pki.example.com]
        apiVersions: [v1]
        resources: [clusters]
        operations: [CREATE, UPDATE]
    # Annotations and finalizers can change while the webhook is down, or the stored spec is wrong.
    matchConditions:
      - name: spec-changes
        expression: oldObject == null || object.spec != oldObject.spec
