# The tests write this file with -update.
operator/CA copied only once:
- finding: consistent:ConfigMap/<owner>-trust:data.ca.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: DeleteOutput
operator/CA dropped before the rollout:
- finding: consistent:Secret/<owner>-tls:data.tls.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Settle
  - do: Age
    wait: 87496h39m21.6s
operator/GitOps labels copied:
- finding: hands-off:Secret/<owner>-auth:gitops-tracking
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Track
operator/Secret logged on failure:
- finding: no-leak:Secret/<owner>-auth:data.password:log
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
    fault: FailWrite
    onCall: 1
operator/Secret of another owner taken:
- finding: hands-off:Secret/<owner>-settings:others-ownerReferences
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: AddEntries
operator/URL in the status:
- finding: no-leak:App/<owner>:status.url
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/a certificate beside another's key:
- finding: consistent:Secret/tls:data.tls.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/a copy of a password that was made again:
- finding: consistent:Secret/client:data.uri
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: DeleteOutput
operator/a default in a file, for a late source:
- finding: no-fallback:Secret/settings:data.app.ini
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: DelaySources
operator/a failed poll stays in the status:
- finding: crash-safe:App/<owner>:status.conditions[Synced]
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Wait
    wait: 31h0m0s
  - do: Reconcile
    fault: FailRead
    onCall: 2
operator/a hash in an unknown scheme, written once:
- finding: consistent:Secret/auth:data.shadow
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: DQpQdzdrYWViZDI5USUlIg==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/a key that the source has lost:
- finding: history-free:Secret/auth:data.extra
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      extra: cmVtb3ZlZC1sYXRlcg==
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: U2FtcGxlNDcxMXB3
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/a password, given to the outside store once:
- finding: history-free:outside/shop/<owner>:password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: DQpQdzdrYWViZDI5USUlIg==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/a second object with a generated name:
- finding: crash-safe:ConfigMap/setup-*
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
    fault: FailWrite
    onCall: 3
operator/a value of the outside store, copied once:
- finding: history-free:Secret/auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: EditOutside
operator/an htpasswd file, written once:
- finding: consistent:Secret/auth:data.auth
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: DQpQdzdrYWViZDI5USUlIg==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/an old password on a line that is also random:
- finding: history-free:Secret/auth:data.uri
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: DQpQdzdrYWViZDI5USUlIg==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/apply with force:
- finding: hands-off:Secret/<owner>-settings:others-secret
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: TakeNames
    sources:
    - data:
        host: null
      metadata:
        name: db-settings
        namespace: shop
operator/cache miss taken for absence:
- finding: stable:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Lag
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: false
        host: db.example.com
        labels:
          team: payments
  - do: Reconcile
  - do: Reconcile
operator/certificate for the old host:
- finding: history-free:Secret/<owner>-tls:x509.tls.crt.names
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: replica.example.com
        labels:
          team: payments
operator/certificate that is never renewed:
- finding: renews:Secret/<owner>-ca:data.tls.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Expire
    wait: 2162h0m0s
operator/clean-up from the cache:
- finding: no-orphans:Secret/shadow-<random>
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Lag
  - do: Reconcile
  - do: Delete
  - do: Reconcile
operator/clean-up hits the successor:
- finding: stable:Secret/shadow-<random>:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Delete
  - do: Reconcile
  - do: Recreate
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: db.example.com
        labels:
          team: payments
  - do: Reconcile
  - do: Lag
    scope: LagBack
  - do: Reconcile
operator/connection string in map order:
- finding: deterministic:Secret/<owner>-settings:data.dsn
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/copy that is no longer listed:
- finding: history-free:Secret/<owner>-backup
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      copies:
      - reports
      - backup
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        host: db.example.com
operator/digest of a password in the status:
- finding: no-leak:App/<owner>:status.url
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
operator/digest of the Secret's name:
- finding: reaches-pods:Deployment/<owner>:database
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Settle
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: XFB3N2s1OTU3NTdRPQ0K
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/dropped error:
- finding: crash-safe:Secret/<owner>-settings:data.host
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Settle
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: replica.example.com
        labels:
          team: payments
  - do: Reconcile
    fault: FailWrite
    onCall: 1
operator/early return in a map range:
- finding: deterministic:Secret/<owner>-settings:data.settings.py
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/empty status taken for absence:
- finding: stable:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Lag
    scope: LagOthers
  - do: Reconcile
  - do: Reconcile
operator/failed clean-up:
- finding: no-orphans:Secret/shadow-<random>
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Delete
  - do: Reconcile
    fault: FailWrite
    onCall: 1
operator/failed read taken for absence:
- finding: stable:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Reconcile
    fault: FailRead
    onCall: 2
operator/finalizer needs the source:
- finding: converges:App/<owner>:finalizers
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: DeleteNamespace
operator/flag never removed:
- finding: history-free:Secret/<owner>-settings:data.DEBUG
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      debug: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: db.example.com
        labels:
          team: payments
operator/hash of the old password:
- finding: consistent:Secret/<owner>-settings:data.login-digest
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: DQpQdzdrYWViZDI5USUlIg==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/index into an empty value:
- finding: converges:panic/gallery.(*Controller).IndexesEmptyValue
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: EmptySources
    sources:
    - apiVersion: v1
      data:
        password: ""
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/its own Secrets are not watched:
- finding: repairs:Secret/auth
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: DeleteOutput
operator/key of the reference ignored:
- finding: resolves:App/<owner>:spec.passwordSecret.name
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      host: db.example.com
      passwordSecret:
        key: password
        name: database
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Rename
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        host: db.example.com
        passwordSecret:
          key: renamed-password
          name: renamed-database
    sources:
    - apiVersion: v1
      data:
        renamed-password: UHc3azMxYWZkZDcwUXg=
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: renamed-database
        namespace: shop
operator/label map replaced:
- finding: hands-off:Secret/<owner>-auth:others-keys
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: AddKeys
operator/labels never reach the CA:
- finding: alike:Secret/<owner>-ca:labels
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/labels never removed:
- finding: history-free:Secret/<owner>-auth:labels
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        example.com/team: a
        team: payments
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: db.example.com
        labels:
          team: payments
operator/leaf of a deleted CA:
- finding: consistent:Secret/<owner>-tls:data.tls.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: DeleteOutput
operator/leaf of the old CA:
- finding: consistent:Secret/<owner>-tls:data.tls.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Age
    wait: 87496h39m21.6s
operator/losing candidate passed on:
- finding: crash-safe:outside/<owner>:login
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Lag
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: false
        host: db.example.com
        labels:
          team: payments
  - do: Reconcile
  - do: Reconcile
operator/metadata misses the certificate Secret:
- finding: history-free:Secret/<owner>-ca:annotations.gallery.example.com/labels
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: db.example.com
        labels:
          example.com/team: a
          team: payments
operator/new key only on create:
- finding: upgrades:Secret/<owner>-auth:data.port
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Upgrade
operator/new password on edit:
- finding: stable:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: replica.example.com
        labels:
          team: payments
operator/new recipe for the digest:
- finding: upgrades:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Upgrade
operator/new salt in each reconcile:
- finding: converges:Secret/<owner>-auth:data.hash
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/one name for every Secret:
- finding: hands-off:Secret/credentials:shared
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: twin
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: AddTwin
    owner: 1
  - do: Settle
  - do: Delete
  - do: Restart
  twin: true
operator/orphan of an owner that is not ready:
- finding: no-orphans:Secret/<owner>-auth
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Restore
operator/owner name in a Service's name:
- finding: converges:Service/<owner>-primary:refused
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db-nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db-nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn2
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: LongName
  twin: true
operator/owner name in a label:
- finding: converges:Secret/<owner>-auth:refused
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: orders.primary.europe-west.payments.production.databases.example.com
      namespace: shop
    spec:
      host: db.example.com
operator/owner reference on the source:
- finding: hands-off:Secret/database:adopted-source
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
operator/owner reference only on create:
- finding: no-orphans:Secret/<owner>-auth
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Restore
operator/owner references replaced:
- finding: hands-off:Secret/<owner>-auth:others-ownerReferences
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: AddEntries
operator/owner-only watch:
- finding: notices:Secret/database
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Notice
    sources:
    - apiVersion: v1
      data:
        password: KlB3N2s5ZDBlMmZR8J+UkSRIT01FDQolKHgpcw==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/parser error quotes its input:
- finding: no-leak:Secret/database:data.password:error
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: DQpQdzdrYWViZDI5USUlIg==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/password in an event:
- finding: no-leak:Secret/<owner>-auth:data.password:event
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/password in an event with no kind:
- finding: no-leak:Secret/<owner>-auth:data.password:event
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/password invented for a late source:
- finding: no-fallback:Secret/<owner>-settings:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: DelaySources
operator/password joined into a URI:
- finding: readable:Secret/<owner>-settings:data.uri
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: XFB3N2s1OTU3NTdRPQ0K
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/password through klog:
- finding: no-leak:Secret/<owner>-auth:data.password:log
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/policy bypassed for its own values:
- finding: stable:outside/<owner>:password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: DQpQdzdrYWViZDI5USUlIg==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/polling in place of a watch:
- finding: notices:Secret/database
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Notice
    sources:
    - apiVersion: v1
      data:
        password: UHc3azAwYmNjNFE9JChpZCk=
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/reference into any namespace:
- finding: isolated:App/<owner>:spec.passwordSecret.namespace
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      host: db.example.com
      passwordSecret:
        key: password
        name: database
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Intrude
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        host: db.example.com
        passwordSecret:
          key: password
          name: database
          namespace: other-tenant
    sources:
    - apiVersion: v1
      data:
        password: UHc3azU0NTY3MWVmUXg=
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: other-tenant
operator/reference to another key:
- finding: resolves:Deployment/<owner>:<owner>-settings/hostname
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/resource version in the pod template:
- finding: quiet:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Touch
operator/restart time only after a write:
- finding: crash-safe:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: standby.example.com
        labels:
          team: payments
  - do: Reconcile
    fault: FailWrite
    onCall: 2
operator/restored Secret refused:
- finding: restores:App/<owner>:status
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Restore
operator/revoked before the rollout:
- finding: pods-can-log-in
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Settle
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: replica.example.com
        labels:
          team: payments
operator/role without delete:
- finding: permitted:secrets:delete
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/role without list and watch:
- finding: permitted:secrets:list
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/rollout at each start:
- finding: quiet:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/rollout only after a write:
- finding: crash-safe:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: standby.example.com
        labels:
          team: payments
  - do: Reconcile
    fault: FailWrite
    onCall: 2
operator/section left out after a failed read:
- finding: no-fallback:Secret/<owner>-settings:data.settings.py
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
    fault: FailRead
    onCall: 2
operator/server never gets the stored password:
- finding: crash-safe:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
    fault: FailWrite
    onCall: 3
operator/source copied only once:
- finding: history-free:Secret/<owner>-settings:data.token
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: DQpQdzdrYWViZDI5USUlIg==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/source read twice:
- finding: read-once:Secret/database
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  sources:
  - apiVersion: v1
    data:
      password: U2FtcGxlNDcxMXB3
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
    fault: RaceSource
    onCall: 1
    sources:
    - apiVersion: v1
      data:
        password: JSh4KXM/UHc3azY1MWQ5ZVHDqWBpZGAi
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
operator/status says synced:
- finding: repairs:Secret/<owner>-settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: DeleteOutput
operator/status set only on create:
- finding: crash-safe:App/<owner>:status.secretName
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
    fault: FailWrite
    onCall: 2
operator/sweeper spares old Secrets:
- finding: no-orphans:Secret/shadow-<random>
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Wait
    wait: 47m0s
  - do: Delete
  - do: DropFinalizers
operator/the finalizers are replaced:
- finding: hands-off:App/<owner>:others-finalizers
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: AddEntries
operator/time in an annotation:
- finding: quiet:Secret/<owner>-settings:annotations.gallery.example.com/synced-at
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
operator/update of an immutable Secret:
- finding: converges:Secret/<owner>-settings:refused
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        cache: true
        host: replica.example.com
        labels:
          team: payments
operator/user's password replaced:
- finding: restores:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
      labels:
        team: payments
  steps:
  - do: Reconcile
  - do: Premake
operator/write to a nil label map:
- finding: converges:panic/gallery.(*Controller).NilLabels
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      cache: true
      host: db.example.com
reconciler/CA copied only once:
- finding: consistent:ConfigMap/<owner>-trust:data.ca.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: DeleteOutput
reconciler/CA dropped before the rollout:
- finding: consistent:Secret/<owner>-tls:data.tls.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Settle
  - do: Age
    wait: 87496h39m21.6s
reconciler/GitOps labels copied:
- finding: hands-off:Secret/<owner>-auth:gitops-tracking
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: ew
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Track
reconciler/Secret logged on failure:
- finding: no-leak:Secret/<owner>-auth:data.password:log
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
    fault: FailWrite
    onCall: 1
reconciler/Secret of another owner taken:
- finding: hands-off:Secret/<owner>-settings:others-ownerReferences
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: AddEntries
reconciler/URL in the status:
- finding: no-leak:App/<owner>:status.url
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/apply with force:
- finding: hands-off:Secret/<owner>-settings:others-secret
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: fnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn.nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: TakeNames
    sources:
    - data:
        host: null
      metadata:
        name: fnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn.nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn-settings
        namespace: shop
reconciler/cache miss taken for absence:
- finding: stable:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Lag
  - do: Reconcile
  - do: Reconcile
reconciler/certificate for the old host:
- finding: history-free:Secret/<owner>-tls:x509.tls.crt.names
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: cj
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: cj
        namespace: shop
      spec:
        host: replica.example.com
reconciler/certificate that is never renewed:
- finding: renews:Secret/<owner>-ca:data.tls.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: ew
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Expire
    wait: 2162h0m0s
reconciler/clean-up from the cache:
- finding: no-orphans:Secret/shadow-<random>
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Lag
  - do: Reconcile
  - do: Delete
  - do: Reconcile
reconciler/clean-up hits the successor:
- finding: stable:Secret/shadow-<random>:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: ew
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Delete
  - do: Reconcile
  - do: Recreate
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: ew
        namespace: shop
      spec:
        host: db.example.com
  - do: Reconcile
  - do: Lag
    scope: LagBack
  - do: Reconcile
reconciler/connection string in map order:
- finding: deterministic:Secret/<owner>-settings:data.dsn
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/copy that is no longer listed:
- finding: history-free:Secret/<owner>-reports
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      copies:
      - reports
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: XFB3N3VjNTBLQScjKw==
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: asy-f
        namespace: shop
      spec:
        copies:
        - backup
        host: db.example.com
reconciler/digest of a password in the status:
- finding: no-leak:App/<owner>:status.url
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: UHc3cnEyNFdQQA==
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
reconciler/digest of the Secret's name:
- finding: reaches-pods:Deployment/<owner>:database
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: d3a0
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: w6k8UHc3YWE1MVhYw6k=
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Settle
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: JChpZClQdzdhYjU2Q0Hwn5SRIiI=
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
reconciler/dropped error:
- finding: crash-safe:Secret/<owner>-settings:data.host
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: asy-f
        namespace: shop
      spec:
        host: standby.example.com
  - do: Reconcile
    fault: FailWrite
    onCall: 1
reconciler/early return in a map range:
- finding: deterministic:Secret/<owner>-settings:data.settings.py
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      debug: true
      host: db.example.com
reconciler/empty status taken for absence:
- finding: stable:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: m
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Restore
reconciler/failed clean-up:
- finding: no-orphans:Secret/shadow-<random>
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Delete
  - do: Reconcile
    fault: FailWrite
    onCall: 1
reconciler/failed read taken for absence:
- finding: stable:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: a0744
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Reconcile
    fault: FailRead
    onCall: 2
reconciler/finalizer needs the source:
- finding: converges:App/<owner>:finalizers
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: DQpQdzdsZDA1T0Pwn5SR
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: DeleteNamespace
reconciler/flag never removed:
- finding: history-free:Secret/<owner>-settings:data.DEBUG
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: db
      namespace: shop
    spec:
      debug: true
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: db
        namespace: shop
      spec:
        host: db.example.com
reconciler/hash of the old password:
- finding: consistent:Secret/<owner>-settings:data.login-digest
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: d3a0
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: w6k8UHc3YWE1MVhYw6k=
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: JChpZClQdzdhYjU2Q0Hwn5SRIiI=
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
reconciler/index into an empty value:
- finding: converges:panic/gallery.(*Controller).IndexesEmptyValue
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: DQpQdzdsZDA1T0Pwn5SR
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: EmptySources
    sources:
    - apiVersion: v1
      data:
        password: ""
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
reconciler/key of the reference ignored:
- finding: resolves:App/<owner>:spec.passwordSecret.name
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: ew
      namespace: shop
    spec:
      cache: true
      host: standby.example.com
      passwordSecret:
        key: password
        name: database
  sources:
  - apiVersion: v1
    data:
      password: CuWvhlB3N2FrMTVGQiY=
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Rename
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: ew
        namespace: shop
      spec:
        cache: true
        host: standby.example.com
        passwordSecret:
          key: renamed-password
          name: renamed-database
    sources:
    - apiVersion: v1
      data:
        renamed-password: UHc3azMxYWZkZDcwUXg=
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: renamed-database
        namespace: shop
reconciler/label map replaced:
- finding: hands-off:Secret/<owner>-auth:others-keys
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: AddKeys
reconciler/labels never reach the CA:
- finding: alike:Secret/<owner>-ca:labels
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      debug: true
      host: db.example.com
      labels:
        tier: "8"
reconciler/labels never removed:
- finding: history-free:Secret/<owner>-auth:labels
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: d6y
      namespace: shop
    spec:
      cache: true
      host: standby.example.com
      labels:
        example.org/env: a
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: d6y
        namespace: shop
      spec:
        host: db.example.com
reconciler/leaf of a deleted CA:
- finding: consistent:Secret/<owner>-tls:data.tls.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: DeleteOutput
reconciler/leaf of the old CA:
- finding: consistent:Secret/<owner>-tls:data.tls.crt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Age
    wait: 87496h39m21.6s
  - do: Reconcile
    fault: Crash
    onCall: 1
reconciler/losing candidate passed on:
- finding: crash-safe:outside/<owner>:login
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Lag
  - do: Reconcile
  - do: Reconcile
reconciler/metadata misses the certificate Secret:
- finding: history-free:Secret/<owner>-ca:annotations.gallery.example.com/labels
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: d6y
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: d6y
        namespace: shop
      spec:
        cache: true
        host: replica.example.com
        labels:
          team: b
reconciler/new key only on create:
- finding: upgrades:Secret/<owner>-auth:data.port
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: ew
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Upgrade
reconciler/new password on edit:
- finding: stable:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: cj
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: cj
        namespace: shop
      spec:
        host: replica.example.com
reconciler/new recipe for the digest:
- finding: upgrades:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: ew
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Upgrade
reconciler/new salt in each reconcile:
- finding: converges:Secret/<owner>-auth:data.hash
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/one name for every Secret:
- finding: hands-off:Secret/credentials:shared
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: fnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn.nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
      namespace: shop
    spec:
      cache: true
      debug: true
      host: db.example.com
      labels:
        example.com/cost-centre: 1.8AC3v
        team: v1.2_3-X
        tier: "1"
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: twin
      namespace: shop
    spec:
      cache: true
      debug: true
      host: db.example.com
      labels:
        example.com/cost-centre: 1.8AC3v
        team: v1.2_3-X
        tier: "1"
  steps:
  - do: Reconcile
  - do: AddTwin
    owner: 1
  - do: Settle
  - do: Delete
  twin: true
reconciler/orphan of an owner that is not ready:
- finding: no-orphans:Secret/<owner>-auth
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: m
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Restore
reconciler/owner name in a Service's name:
- finding: converges:Service/<owner>-primary:refused
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: onnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn.nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
      namespace: shop
    spec:
      host: db.example.com
reconciler/owner name in a label:
- finding: converges:Secret/<owner>-auth:refused
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: onnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn.nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn
      namespace: shop
    spec:
      host: db.example.com
reconciler/owner reference on the source:
- finding: hands-off:Secret/database:adopted-source
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: UHc3cnEyNFdQQA==
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
reconciler/owner reference only on create:
- finding: no-orphans:Secret/<owner>-auth
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: m
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Restore
reconciler/owner references replaced:
- finding: hands-off:Secret/<owner>-auth:others-ownerReferences
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: AddEntries
reconciler/owner-only watch:
- finding: notices:Secret/database
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: JyZQdzdrYTk4SEci
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Notice
    sources:
    - apiVersion: v1
      data:
        password: J1B3N2FoMzlYVSRIT01F
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
reconciler/parser error quotes its input:
- finding: no-leak:Secret/database:data.password:error
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: a12vz0-0
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: UHc3b2I4M0pHJQ==
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
reconciler/password in an event:
- finding: no-leak:Secret/<owner>-auth:data.password:event
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/password in an event with no kind:
- finding: no-leak:Secret/<owner>-auth:data.password:event
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/password invented for a late source:
- finding: no-fallback:Secret/<owner>-settings:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: DQpQdzdsZDA1T0Pwn5SR
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: DelaySources
reconciler/password joined into a URI:
- finding: readable:Secret/<owner>-settings:data.uri
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: XFB3N3VjNTBLQScjKw==
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
reconciler/password through klog:
- finding: no-leak:Secret/<owner>-auth:data.password:log
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/policy bypassed for its own values:
- finding: stable:outside/<owner>:password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: d3a0
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: w6k8UHc3YWE1MVhYw6k=
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: JChpZClQdzdhYjU2Q0Hwn5SRIiI=
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
reconciler/polling in place of a watch:
- finding: notices:Secret/database
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: UHc3cGEyN0hBJChpZCk=
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Notice
    sources:
    - apiVersion: v1
      data:
        password: UHc3amIyMUVaQA==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
reconciler/reference into any namespace:
- finding: isolated:App/<owner>:spec.passwordSecret.namespace
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: ew
      namespace: shop
    spec:
      cache: true
      host: standby.example.com
      passwordSecret:
        key: password
        name: database
  sources:
  - apiVersion: v1
    data:
      password: CuWvhlB3N2FrMTVGQiY=
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Intrude
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: ew
        namespace: shop
      spec:
        cache: true
        host: standby.example.com
        passwordSecret:
          key: password
          name: database
          namespace: other-tenant
    sources:
    - apiVersion: v1
      data:
        password: UHc3azU0NTY3MWVmUXg=
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: other-tenant
reconciler/reference to another key:
- finding: resolves:Deployment/<owner>:<owner>-settings/hostname
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/resource version in the pod template:
- finding: quiet:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Touch
reconciler/restart time only after a write:
- finding: crash-safe:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: asy-f
        namespace: shop
      spec:
        host: standby.example.com
  - do: Reconcile
    fault: FailWrite
    onCall: 2
reconciler/restored Secret refused:
- finding: restores:App/<owner>:status
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: m
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Restore
reconciler/revoked before the rollout:
- finding: pods-can-log-in
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: cj
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Settle
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: cj
        namespace: shop
      spec:
        host: replica.example.com
reconciler/role without delete:
- finding: permitted:secrets:delete
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/role without list and watch:
- finding: permitted:secrets:watch
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/rollout at each start:
- finding: quiet:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/rollout only after a write:
- finding: crash-safe:Deployment/<owner>:spec.template.metadata.annotations.gallery.example.com/settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: asy-f
        namespace: shop
      spec:
        host: standby.example.com
  - do: Reconcile
    fault: FailWrite
    onCall: 2
reconciler/section left out after a failed read:
- finding: no-fallback:Secret/<owner>-settings:data.settings.py
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: o4z
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: JVB3N2t6MTdFQS8s
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
    fault: FailRead
    onCall: 2
reconciler/server never gets the stored password:
- finding: crash-safe:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
    fault: FailRead
    onCall: 2
reconciler/source copied only once:
- finding: history-free:Secret/<owner>-settings:data.token
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: d3a0
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: w6k8UHc3YWE1MVhYw6k=
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
  - do: EditSources
    sources:
    - apiVersion: v1
      data:
        password: JChpZClQdzdhYjU2Q0Hwn5SRIiI=
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
reconciler/source read twice:
- finding: read-once:Secret/database
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  sources:
  - apiVersion: v1
    data:
      password: DQpQdzdsZDA1T0Pwn5SR
      username: c2hvcC1hZG1pbg==
    kind: Secret
    metadata:
      name: database
      namespace: shop
  steps:
  - do: Reconcile
    fault: RaceSource
    onCall: 1
    sources:
    - apiVersion: v1
      data:
        password: UHc3YWo4M0FBIg==
        username: c2hvcC1hZG1pbg==
      kind: Secret
      metadata:
        name: database
        namespace: shop
reconciler/status says synced:
- finding: repairs:Secret/<owner>-settings
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: DeleteOutput
reconciler/status set only on create:
- finding: crash-safe:App/<owner>:status.secretName
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
    fault: FailWrite
    onCall: 2
reconciler/sweeper spares old Secrets:
- finding: no-orphans:Secret/shadow-<random>
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Wait
    wait: 47m0s
  - do: Delete
  - do: DropFinalizers
reconciler/time in an annotation:
- finding: quiet:Secret/<owner>-settings:annotations.gallery.example.com/synced-at
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/update of an immutable Secret:
- finding: converges:Secret/<owner>-settings:refused
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: cj
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: cj
        namespace: shop
      spec:
        host: replica.example.com
reconciler/user's password replaced:
- finding: restores:Secret/<owner>-auth:data.password
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: ew
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
  - do: Premake
reconciler/write to a nil label map:
- finding: converges:panic/gallery.(*Controller).NilLabels
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
