# What release 74ce226 stored for storedEarlier, less the status, the IDs and each Job's generated selector. Never edit it.
apiVersion: test.reconcilekit.io/v1
kind: App
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: ""
    applyset.kubernetes.io/contains-group-kinds: ConfigMap,Deployment.apps,Job.batch,Service,ValidatingWebhookConfiguration.admissionregistration.k8s.io,Widget.test.reconcilekit.io
    applyset.kubernetes.io/tooling: upgrade/v1
    reconcilekit.io/progress: '{"receipts":{"batch/Job/upgrade/gone":{"for":"S31LZ0elTDHHZjgRTmxWGA"},"batch/Job/upgrade/hook":{"for":"S31LZ0elTDHHZjgRTmxWGA"}}}'
    reconcilekit.io/set: '{"v":1,"id":"applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1","tool":"upgrade","scope":{"ConfigMap":["upgrade"],"Deployment.apps":["upgrade"],"Job.batch":["upgrade"],"Service":["upgrade"],"ValidatingWebhookConfiguration.admissionregistration.k8s.io":[""],"Widget.test.reconcilekit.io":["upgrade"]}}'
  finalizers:
  - reconcilekit.io/teardown
  labels:
    applyset.kubernetes.io/id: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
  managedFields:
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec: {}
    manager: hands
    operation: Update
    time: "2026-12-26T10:52:54Z"
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:applyset.kubernetes.io/additional-namespaces: {}
          f:applyset.kubernetes.io/contains-group-kinds: {}
          f:applyset.kubernetes.io/tooling: {}
          f:reconcilekit.io/progress: {}
          f:reconcilekit.io/set: {}
        f:finalizers:
          .: {}
          v:"reconcilekit.io/teardown": {}
        f:labels:
          .: {}
          f:applyset.kubernetes.io/id: {}
    manager: upgrade-applyset
    operation: Update
    time: "2026-12-26T10:52:55Z"
  name: parent
  namespace: upgrade
spec: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    reconcilekit.io/applied: 9xzjNlGLEOMZqtxhzOjmyw
    reconcilekit.io/member: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1/apps/Deployment/upgrade/dropped/test.reconcilekit.io/App/upgrade/parent
  labels:
    applyset.kubernetes.io/part-of: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
    reconcilekit.io/managed-by: upgrade
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:spec:
        f:selector: {}
        f:template:
          f:metadata:
            f:labels:
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"app"}:
                .: {}
                f:env:
                  k:{"name":"TEXT"}:
                    .: {}
                    f:name: {}
                    f:value: {}
                f:image: {}
                f:name: {}
                f:resources: {}
    manager: upgrade
    operation: Apply
    time: "2026-12-26T10:52:55Z"
  name: dropped
  namespace: upgrade
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: web
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - env:
        - name: TEXT
          value: a b
        image: web:1
        imagePullPolicy: IfNotPresent
        name: app
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: old
      serviceAccountName: old
      terminationGracePeriodSeconds: 30
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    reconcilekit.io/applied: X_B31LMvksUvHC-_UCI_ig
    reconcilekit.io/member: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1/apps/Deployment/upgrade/emptied/test.reconcilekit.io/App/upgrade/parent
  labels:
    applyset.kubernetes.io/part-of: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
    reconcilekit.io/managed-by: upgrade
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:spec:
        f:selector: {}
        f:template:
          f:metadata:
            f:labels:
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"app"}:
                .: {}
                f:image: {}
                f:name: {}
            f:serviceAccountName: {}
    manager: upgrade
    operation: Apply
    time: "2026-12-26T10:52:55Z"
  name: emptied
  namespace: upgrade
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: web
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - image: web:1
        imagePullPolicy: IfNotPresent
        name: app
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: old
      serviceAccountName: old
      terminationGracePeriodSeconds: 30
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    reconcilekit.io/applied: Jscg2YMcMvxfExXZmo059g
    reconcilekit.io/member: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1/apps/Deployment/upgrade/renamed/test.reconcilekit.io/App/upgrade/parent
  labels:
    applyset.kubernetes.io/part-of: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
    reconcilekit.io/managed-by: upgrade
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:spec:
        f:selector: {}
        f:template:
          f:metadata:
            f:labels:
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"app"}:
                .: {}
                f:image: {}
                f:name: {}
            f:serviceAccount: {}
    manager: upgrade
    operation: Apply
    time: "2026-12-26T10:52:55Z"
  name: renamed
  namespace: upgrade
spec:
  progressDeadlineSeconds: 600
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: web
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - image: web:1
        imagePullPolicy: IfNotPresent
        name: app
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      serviceAccount: old
      serviceAccountName: old
      terminationGracePeriodSeconds: 30
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    reconcilekit.io/applied: g7i0vGUUuJGnTid_zcjtZw
    reconcilekit.io/member: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1/batch/Job/upgrade/plain/test.reconcilekit.io/App/upgrade/parent
  labels:
    applyset.kubernetes.io/part-of: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
    reconcilekit.io/managed-by: upgrade
  managedFields:
  - apiVersion: batch/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:spec:
        f:template:
          f:spec:
            f:containers:
              k:{"name":"app"}:
                .: {}
                f:env:
                  k:{"name":"TEXT"}:
                    .: {}
                    f:name: {}
                    f:value: {}
                f:image: {}
                f:name: {}
                f:resources: {}
            f:restartPolicy: {}
    manager: upgrade
    operation: Apply
    time: "2026-12-26T10:52:54Z"
  - apiVersion: batch/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:completionTime: {}
        f:conditions: {}
        f:startTime: {}
        f:succeeded: {}
    manager: converge.test
    operation: Update
    subresource: status
    time: "2026-12-26T10:52:54Z"
  name: plain
  namespace: upgrade
spec:
  backoffLimit: 6
  completionMode: NonIndexed
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: TerminatingOrFailed
  suspend: false
  template:
    spec:
      containers:
      - env:
        - name: TEXT
          value: a b
        image: web:1
        imagePullPolicy: IfNotPresent
        name: app
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Never
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    reconcilekit.io/applied: U6svoE6jyinOfMCdBTiRtA
    reconcilekit.io/member: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1/batch/Job/upgrade/hook/test.reconcilekit.io/App/upgrade/parent
    reconcilekit.io/revision: S31LZ0elTDHHZjgRTmxWGA
    reconcilekit.io/run-once: "true"
  labels:
    applyset.kubernetes.io/part-of: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
    reconcilekit.io/managed-by: upgrade
  managedFields:
  - apiVersion: batch/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
          f:reconcilekit.io/revision: {}
          f:reconcilekit.io/run-once: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:spec:
        f:template:
          f:spec:
            f:containers:
              k:{"name":"app"}:
                .: {}
                f:env:
                  k:{"name":"TEXT"}:
                    .: {}
                    f:name: {}
                    f:value: {}
                f:image: {}
                f:name: {}
                f:resources: {}
            f:restartPolicy: {}
    manager: upgrade
    operation: Apply
    time: "2026-12-26T10:52:54Z"
  - apiVersion: batch/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:completionTime: {}
        f:conditions: {}
        f:startTime: {}
        f:succeeded: {}
    manager: converge.test
    operation: Update
    subresource: status
    time: "2026-12-26T10:52:55Z"
  name: hook
  namespace: upgrade
spec:
  backoffLimit: 6
  completionMode: NonIndexed
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: TerminatingOrFailed
  suspend: false
  template:
    spec:
      containers:
      - env:
        - name: TEXT
          value: a b
        image: web:1
        imagePullPolicy: IfNotPresent
        name: app
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Never
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    reconcilekit.io/applied: WaEZpV-LzuPydr6-zFA55g
    reconcilekit.io/member: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1//Service/upgrade/web/test.reconcilekit.io/App/upgrade/parent
  labels:
    applyset.kubernetes.io/part-of: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
    reconcilekit.io/managed-by: upgrade
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:spec:
        f:ports:
          k:{"port":80,"protocol":"TCP"}:
            .: {}
            f:port: {}
    manager: upgrade
    operation: Apply
    time: "2026-12-26T10:52:55Z"
  name: web
  namespace: upgrade
spec:
  clusterIP: None
  clusterIPs:
  - None
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  - IPv6
  ipFamilyPolicy: RequireDualStack
  ports:
  - port: 80
    protocol: TCP
    targetPort: 80
  sessionAffinity: None
  type: ClusterIP
---
apiVersion: v1
data:
  key: a b
kind: ConfigMap
metadata:
  annotations:
    reconcilekit.io/applied: 2i1RWB_d7yIUJ547lNyjpw
    reconcilekit.io/member: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1//ConfigMap/upgrade/config/test.reconcilekit.io/App/upgrade/parent
  labels:
    applyset.kubernetes.io/part-of: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
    reconcilekit.io/managed-by: upgrade
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:key: {}
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
    manager: upgrade
    operation: Apply
    time: "2026-12-26T10:52:54Z"
  name: config
  namespace: upgrade
---
apiVersion: test.reconcilekit.io/v1
kind: Widget
metadata:
  annotations:
    reconcilekit.io/applied: -wXZzdzbmHjMdjg-QzrPZA
    reconcilekit.io/member: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1/test.reconcilekit.io/Widget/upgrade/widget/test.reconcilekit.io/App/upgrade/parent
  labels:
    applyset.kubernetes.io/part-of: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
    reconcilekit.io/managed-by: upgrade
  managedFields:
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:spec:
        .: {}
        f:none: {}
        f:size: {}
    manager: upgrade
    operation: Apply
    time: "2026-12-26T10:52:54Z"
  name: widget
  namespace: upgrade
spec:
  none: null
  size: 1
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  annotations:
    reconcilekit.io/applied: BY4YEtbv1YK7MY-xzj8nFA
    reconcilekit.io/member: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1/admissionregistration.k8s.io/ValidatingWebhookConfiguration//upgrade/test.reconcilekit.io/App/upgrade/parent
  labels:
    applyset.kubernetes.io/part-of: applyset-BVUWvnwnN579lrnliVqdml6aLHZO5z7El3I3WdsqMVk-v1
    reconcilekit.io/managed-by: upgrade
  managedFields:
  - apiVersion: admissionregistration.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:webhooks:
        k:{"name":"a.example.com"}:
          .: {}
          f:admissionReviewVersions: {}
          f:clientConfig:
            f:caBundle: {}
            f:url: {}
          f:name: {}
          f:sideEffects: {}
    manager: upgrade
    operation: Apply
    time: "2026-12-26T10:52:54Z"
  name: upgrade
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    caBundle: Cg==
    url: https://127.0.0.1:1
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: a.example.com
  namespaceSelector: {}
  objectSelector: {}
  sideEffects: None
  timeoutSeconds: 10
