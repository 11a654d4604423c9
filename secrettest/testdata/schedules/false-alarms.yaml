# The tests write this file with -update.
operator/clears a failure once pods are ready, which they never are:
- finding: crash-safe:App/<owner>:status.conditions[Degraded]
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
operator/hashes a template that holds a restart time:
- finding: history-free:Deployment/<owner>:labels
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
operator/keeps a generated password that a flag has switched off:
- finding: history-free:Secret/cache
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
        cache: false
        host: db.example.com
        labels:
          team: payments
operator/keeps every version in an outside store:
- finding: history-free:outside/shop/<owner>/v1:password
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
operator/keeps the source's previous password:
- finding: history-free:Secret/auth:data.accepted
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
- finding: history-free:Secret/auth:data.previous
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
operator/leaves out an optional source:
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
operator/makes a signing key when it starts:
- finding: repairs:Secret/signing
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
    number: 1
- finding: no-orphans:Secret/signing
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
operator/refuses an edit in a condition, and keeps its Secret:
- finding: history-free:Secret/settings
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
        debug: true
        host: db.example.com
        labels:
          team: payments
operator/reports a lost password, and makes no other:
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
operator/restarts its pods once after it has made them:
- finding: history-free:Deployment/<owner>:spec.template.metadata.annotations.restartedAt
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
        debug: true
        host: db.example.com
        labels:
          team: payments
operator/runs a Job at least once:
- finding: crash-safe:Job/setup-*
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
operator/sets claim templates only on create:
- finding: history-free:StatefulSet/<owner>:spec.selector.matchLabels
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
- finding: history-free:StatefulSet/<owner>:spec.template.metadata.labels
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
- finding: history-free:StatefulSet/<owner>:spec.volumeClaimTemplates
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
operator/starts its nodes together, or else one by one, and none becomes ready:
- finding: crash-safe:Deployment/node-<random>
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
    fault: Crash
    onCall: 2
operator/stores a numbered token that a server issues:
- finding: crash-safe:Secret/<owner>-token:data.token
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
- finding: crash-safe:outside/<owner>:token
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
- finding: crash-safe:outside/server:issued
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
operator/stores a random token that a server issues:
- finding: crash-safe:outside/server:issued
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
reconciler/clears a failure once pods are ready, which they never are:
- finding: crash-safe:App/<owner>:status.conditions[Degraded]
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
reconciler/clears its memory in a predicate:
- finding: repairs:Secret/settings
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
  - do: DeleteOutput
- finding: history-free:Secret/settings:data.host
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
reconciler/hashes a template that holds a restart time:
- finding: history-free:Deployment/<owner>:labels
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
reconciler/hashes its own password and the source's:
- finding: consistent:Secret/auth:data.own-hash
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
- finding: consistent:Secret/auth:data.password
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
reconciler/keeps a generated password that a flag has switched off:
- finding: history-free:Secret/cache
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: d6y
      namespace: shop
    spec:
      cache: true
      host: standby.example.com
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
reconciler/keeps every version in an outside store:
- finding: history-free:outside/shop/<owner>/v1:password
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
reconciler/keeps the source's previous password:
- finding: history-free:Secret/auth:data.accepted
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
- finding: history-free:Secret/auth:data.previous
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
reconciler/leaves out an optional source:
- finding: no-fallback:Secret/settings:data.app.ini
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
reconciler/makes a role with a random name on a server:
- finding: no-leak:App/<owner>:status.url
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
reconciler/reports a lost password, and makes no other:
- finding: repairs:Secret/auth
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
reconciler/restarts its pods once after it has made them:
- finding: history-free:Deployment/<owner>:spec.template.metadata.annotations.restartedAt
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: d6y
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Edit
    object:
      apiVersion: gallery.example.com/v1
      kind: App
      metadata:
        name: d6y
        namespace: shop
      spec:
        debug: true
        host: replica.example.com
reconciler/runs a Job at least once:
- finding: crash-safe:Job/setup-*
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
    onCall: 3
reconciler/sets claim templates only on create:
- finding: history-free:StatefulSet/db:spec.selector.matchLabels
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
- finding: history-free:StatefulSet/db:spec.template.metadata.labels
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
- finding: history-free:StatefulSet/db:spec.volumeClaimTemplates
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
reconciler/starts its nodes together, or else one by one, and none becomes ready:
- finding: crash-safe:Deployment/node-<random>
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
    fault: Crash
    onCall: 2
- finding: crash-safe:Deployment/node-<random>
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: v-302
      namespace: shop
    spec:
      host: db.example.com
  steps:
  - do: Reconcile
    fault: LoseReply
    onCall: 2
  - do: Settle
  - do: Restore
  - do: Delete
reconciler/stores a numbered token that a server issues:
- finding: crash-safe:Secret/<owner>-token:data.token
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
- finding: crash-safe:outside/<owner>:token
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
- finding: crash-safe:outside/server:issued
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
- finding: crash-safe:outside/<owner>:token
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: fc
      namespace: shop
    spec:
      host: standby.example.com
  steps:
  - do: Reconcile
    fault: FailRead
    onCall: 3
  - do: Settle
  - do: Delete
- finding: crash-safe:outside/server:issued
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: fc
      namespace: shop
    spec:
      host: standby.example.com
  steps:
  - do: Reconcile
    fault: FailRead
    onCall: 3
  - do: Settle
  - do: Delete
reconciler/stores a random token that a server issues:
- finding: crash-safe:outside/server:issued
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
- finding: stable:outside/<owner>:token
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
    fault: Crash
    onCall: 1
- finding: crash-safe:outside/<owner>:token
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
reconciler/stores the time of a condition:
- finding: no-leak:App/<owner>:status.conditions[Ready]
  owners:
  - apiVersion: gallery.example.com/v1
    kind: App
    metadata:
      name: asy-f
      namespace: shop
    spec:
      host: db.example.com
