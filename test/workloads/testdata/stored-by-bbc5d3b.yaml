# What release bbc5d3b stored for the desired objects in release_test.go, less the status. Never edit or regenerate it.
---
apiVersion: test.reconcilekit.io/v1
kind: App
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: ""
    applyset.kubernetes.io/contains-group-kinds: ConfigMap,Deployment.apps,Secret
    applyset.kubernetes.io/tooling: release/v1
    reconcilekit.io/progress: '{"receipts":{"/Secret/release/credentials":{"for":"1"}},"restartEpoch":"b70136cb-7396-4b06-b707-408fc5957862"}'
    reconcilekit.io/set: '{"v":1,"id":"applyset-dIEWGXxyZ3wKEzUstgOBB2pnLBRuPZEi7TJktxwirM8-v1","tool":"release","scope":{"ConfigMap":["release"],"Deployment.apps":["release"],"Secret":["release"]}}'
  labels:
    applyset.kubernetes.io/id: applyset-dIEWGXxyZ3wKEzUstgOBB2pnLBRuPZEi7TJktxwirM8-v1
  managedFields:
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec: {}
    manager: hands
    operation: Update
    time: "2026-12-30T03:35:46Z"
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
        f:labels:
          .: {}
          f:applyset.kubernetes.io/id: {}
    manager: release-applyset
    operation: Update
    time: "2026-12-30T03:35:47Z"
  name: collected
  namespace: release
  uid: d740dbcd-3f20-4fa8-9ca2-e9e8e55e1341
spec: {}
---
apiVersion: test.reconcilekit.io/v1
kind: App
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: ""
    applyset.kubernetes.io/contains-group-kinds: Deployment.apps
    applyset.kubernetes.io/tooling: release/v1
    reconcilekit.io/set: '{"v":1,"id":"applyset-lxRpjQCJwCMkU6sbnLiNVxiXzd5m1RkVkilDd4AXcnM-v1","tool":"release","scope":{"Deployment.apps":["release"]}}'
  finalizers:
  - reconcilekit.io/teardown
  labels:
    applyset.kubernetes.io/id: applyset-lxRpjQCJwCMkU6sbnLiNVxiXzd5m1RkVkilDd4AXcnM-v1
  managedFields:
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec: {}
    manager: hands
    operation: Update
    time: "2026-12-30T03:35:47Z"
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:applyset.kubernetes.io/additional-namespaces: {}
          f:applyset.kubernetes.io/contains-group-kinds: {}
          f:applyset.kubernetes.io/tooling: {}
          f:reconcilekit.io/set: {}
        f:finalizers:
          .: {}
          v:"reconcilekit.io/teardown": {}
        f:labels:
          .: {}
          f:applyset.kubernetes.io/id: {}
    manager: release-applyset
    operation: Update
    time: "2026-12-30T03:35:47Z"
  name: migrated
  namespace: release
  uid: 7e7e81b2-d478-4c2f-af02-7567fb2ca133
spec: {}
---
apiVersion: test.reconcilekit.io/v1
kind: App
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: ""
    applyset.kubernetes.io/contains-group-kinds: StatefulSet.apps
    applyset.kubernetes.io/tooling: release/v1
    reconcilekit.io/set: '{"v":1,"id":"applyset-6kngjw7VfvAlvp0HDdAk4uUoR_kYyHlAullNYk_M2hA-v1","tool":"release","scope":{"StatefulSet.apps":["release"]}}'
    resize.reconcilekit.io/StatefulSet: H4sIAAAAAAAA/6RW3W7bOBO9/x5jrqVY/omTT3feFG0WaFKvk2aRTYJiJI5s1hSpkiNnXUPvvqB+bCVxUGD3zhyNZs6cc4byDgq0pBlimE7S0TSjaTicTMfhJKFxeB4lp+GZmJzRKeL/z6IxBLC05llD/AACGeEpAMfIlJXqhhjiHWAh78g6aTTEgEXhBpshBLCWWkAMN73kAHJirMv497Q2jCyNdv5oKTU6lYrWkk+kGWBRKEm+hFqcZlv8rfz+Y/PH6stPff/ME7GE4M0rOeUJ2QaF2jricLrWy+/PZ3fZZqY2RXT5QczWk/KrWXxb328v1axU6vp+/e1qtJqFm+GgRt9DPLCkCB0NRDJgcnzyuuOsKPY5lpz8SQKqABQmpFxDToPkZF0mZDUxOf9egZZDk/17qMemR41LEmGyhRhaUB5MG/8oSQkH8cO7imV1xu22IIihSb87xO+Gfp4s7kuYxa9EzOJ3ZdxVwZHHnWS7qn58IC6Lf0XdOwV7LOyqpqorKG1qFkZc1Qk5aZ4bJdPtoVChZIquOztSlLKxh7PdyJSuMacuxJQXCpmOEfNqkmNgUqMZpSZbp63j3SNozOkR4kcQySNUPnzSNZM5LveddYuiaotujCpzulAo89sWlOtaNozYnikCMAXZWjWIYeZ5hgBY+powikbTcDgKx9FtNI7Hp/Hk/C+ogv/omsPUudQLQrG98cKJIyhX6MMvMX4thOf5FyCfAmiIAZFA89sVmNKL0Uvp75QoyUYiG6bheTKJwkk0whDHo2EozqejKU1OaSjQL0+H+w3qswAKz4Zj0nx3oH9BPiCN3rsLnlekP5Airm+zBXnRIajDNymqfrQK4KhFYY4WlSJV731n1JE/bKSX5FI6Nnb7WeaSIR5GAfT8Czlyuvrcv5QajjzxL3zdENf3dd/V6p0KLUd9Pz/soDUsiCT2fqiP81Kp/Uy/Z9eG55ac/xy9lM6SM6VNqd1GJptLXZvhipzzhZBXEMNA0GbQexoqs4Sj+V3Tj1JR7RSh3T54oUrHZD9K67jpzmgP5M/UM269JV26IlEqsh1blGGpONzHfQ6lpZW8vTCa6W9+M8AniynNyUoj9mYaR57Hsjb5DVtkWtbOsUYpqZet++P6282y2YnIl222bvEirQrg+HXw+ubvf6bnx7z86oPdCeSPPdkxTcm5KyPqHuDX5E8rmb7olPzfhb6WYOlHSY7r396xjUVGn2TjpCZyodC5lmJS6Fim0A3l+7Qyuq1jymsojFzWNYuV33I/jxZSL6Gqnqqq+t8/AQAA///GJuTI9ggAAA==
  finalizers:
  - reconcilekit.io/teardown
  labels:
    applyset.kubernetes.io/id: applyset-6kngjw7VfvAlvp0HDdAk4uUoR_kYyHlAullNYk_M2hA-v1
  managedFields:
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec: {}
    manager: hands
    operation: Update
    time: "2026-12-30T03:35:47Z"
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:applyset.kubernetes.io/additional-namespaces: {}
          f:applyset.kubernetes.io/contains-group-kinds: {}
          f:applyset.kubernetes.io/tooling: {}
          f:reconcilekit.io/set: {}
        f:finalizers:
          .: {}
          v:"reconcilekit.io/teardown": {}
        f:labels:
          .: {}
          f:applyset.kubernetes.io/id: {}
    manager: release-applyset
    operation: Update
    time: "2026-12-30T03:35:48Z"
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:resize.reconcilekit.io/StatefulSet: {}
    manager: release-resize
    operation: Update
    time: "2026-12-30T03:35:48Z"
  name: resized
  namespace: release
  uid: 64c26fe6-1463-4be3-80b5-7d47e5aa9703
spec: {}
---
apiVersion: v1
data:
  key: b
kind: ConfigMap
metadata:
  annotations:
    reconcilekit.io/applied: qY8Vllq45e_ltIbP0BIpmA
    reconcilekit.io/member: applyset-dIEWGXxyZ3wKEzUstgOBB2pnLBRuPZEi7TJktxwirM8-v1//ConfigMap/release/settings/test.reconcilekit.io/App/release/collected
  labels:
    applyset.kubernetes.io/part-of: applyset-dIEWGXxyZ3wKEzUstgOBB2pnLBRuPZEi7TJktxwirM8-v1
    reconcilekit.io/managed-by: release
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
        f:ownerReferences:
          k:{"uid":"d740dbcd-3f20-4fa8-9ca2-e9e8e55e1341"}: {}
    manager: release
    operation: Apply
    time: "2026-12-30T03:35:47Z"
  name: settings
  namespace: release
  ownerReferences:
  - apiVersion: test.reconcilekit.io/v1
    controller: true
    kind: App
    name: collected
    uid: d740dbcd-3f20-4fa8-9ca2-e9e8e55e1341
  uid: e5c47fbb-0b36-4515-8a58-caf15cc10f2e
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    reconcilekit.io/applied: COAL4iovAUhT0aRc2I2uEA
    reconcilekit.io/member: applyset-dIEWGXxyZ3wKEzUstgOBB2pnLBRuPZEi7TJktxwirM8-v1/apps/Deployment/release/web/test.reconcilekit.io/App/release/collected
    restart.reconcilekit.io/baseline: '{"epoch":"b70136cb-7396-4b06-b707-408fc5957862","data":{"ConfigMap/settings":"kdaUnmhf7KyRZPid","Secret/tls/key":"-"}}'
  labels:
    applyset.kubernetes.io/part-of: applyset-dIEWGXxyZ3wKEzUstgOBB2pnLBRuPZEi7TJktxwirM8-v1
    reconcilekit.io/managed-by: release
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
        f:ownerReferences:
          k:{"uid":"d740dbcd-3f20-4fa8-9ca2-e9e8e55e1341"}: {}
      f:spec:
        f:replicas: {}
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
                  k:{"name":"KEY"}:
                    .: {}
                    f:name: {}
                    f:valueFrom:
                      f:secretKeyRef: {}
                f:envFrom: {}
                f:image: {}
                f:name: {}
    manager: release
    operation: Apply
    time: "2026-12-30T03:35:47Z"
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:restart.reconcilekit.io/baseline: {}
      f:spec:
        f:template:
          f:metadata:
            f:annotations:
              .: {}
              f:restart.reconcilekit.io/stamp: {}
    manager: release-restart
    operation: Update
    time: "2026-12-30T03:35:47Z"
  name: web
  namespace: release
  ownerReferences:
  - apiVersion: test.reconcilekit.io/v1
    controller: true
    kind: App
    name: collected
    uid: d740dbcd-3f20-4fa8-9ca2-e9e8e55e1341
  uid: 3813678a-9c4b-438e-aa52-a108867d1839
spec:
  progressDeadlineSeconds: 600
  replicas: 2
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
      annotations:
        restart.reconcilekit.io/stamp: Tltb1wrs9hD5_6nP
      labels:
        app: web
    spec:
      containers:
      - env:
        - name: KEY
          valueFrom:
            secretKeyRef:
              key: key
              name: tls
              optional: true
        envFrom:
        - configMapRef:
            name: settings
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
      terminationGracePeriodSeconds: 30
---
apiVersion: v1
data:
  host: YQ==
  password: NUs0WlA0UVpIQkRPVTYzV1VURTVSTTNNQUE=
kind: Secret
metadata:
  annotations:
    generate.reconcilekit.io/managed-keys: host
    reconcilekit.io/applied: bqe78ipvi4TitNzTrtrOCw
    reconcilekit.io/generate: "1"
    reconcilekit.io/ignore-fields: data[!host]
    reconcilekit.io/member: applyset-dIEWGXxyZ3wKEzUstgOBB2pnLBRuPZEi7TJktxwirM8-v1//Secret/release/credentials/test.reconcilekit.io/App/release/collected
  labels:
    applyset.kubernetes.io/part-of: applyset-dIEWGXxyZ3wKEzUstgOBB2pnLBRuPZEi7TJktxwirM8-v1
    reconcilekit.io/managed-by: release
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:host: {}
        f:password: {}
      f:metadata:
        f:annotations:
          f:generate.reconcilekit.io/managed-keys: {}
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/generate: {}
          f:reconcilekit.io/ignore-fields: {}
          f:reconcilekit.io/member: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
        f:ownerReferences:
          k:{"uid":"d740dbcd-3f20-4fa8-9ca2-e9e8e55e1341"}: {}
    manager: release
    operation: Apply
    time: "2026-12-30T03:35:47Z"
  name: credentials
  namespace: release
  ownerReferences:
  - apiVersion: test.reconcilekit.io/v1
    controller: true
    kind: App
    name: collected
    uid: d740dbcd-3f20-4fa8-9ca2-e9e8e55e1341
  uid: 63f38839-1e6c-46c4-96d9-fac9e1175eb0
type: Opaque
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    reconcilekit.io/applied: gY6OiF0y1vvLAs00PimJ4g
    reconcilekit.io/member: applyset-lxRpjQCJwCMkU6sbnLiNVxiXzd5m1RkVkilDd4AXcnM-v1/apps/Deployment/release/legacy/test.reconcilekit.io/App/release/migrated
  labels:
    applyset.kubernetes.io/part-of: applyset-lxRpjQCJwCMkU6sbnLiNVxiXzd5m1RkVkilDd4AXcnM-v1
    reconcilekit.io/managed-by: release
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
        f:replicas: {}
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
    manager: release
    operation: Apply
    time: "2026-12-30T03:35:48Z"
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:template:
          f:metadata:
            f:annotations:
              .: {}
              f:restarted-at: {}
            f:labels:
              .: {}
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"app"}:
                .: {}
                f:image: {}
                f:imagePullPolicy: {}
                f:name: {}
                f:resources: {}
                f:terminationMessagePath: {}
                f:terminationMessagePolicy: {}
            f:dnsPolicy: {}
            f:restartPolicy: {}
            f:schedulerName: {}
            f:securityContext: {}
            f:terminationGracePeriodSeconds: {}
    manager: release-leftovers
    operation: Update
  name: legacy
  namespace: release
  uid: 747d1d18-98b9-41ac-995e-637da3b07947
spec:
  progressDeadlineSeconds: 600
  replicas: 2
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
      annotations:
        restarted-at: monday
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
      terminationGracePeriodSeconds: 30
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    grown.reconcilekit.io/seal: mgmWTRwDtdILX8WLfZlUFc5E7fiY2RVLQ8_XI0NvDAM
  finalizers:
  - kubernetes.io/pvc-protection
  labels:
    app: db
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app: {}
      f:spec:
        f:accessModes: {}
        f:resources:
          f:requests: {}
        f:storageClassName: {}
        f:volumeMode: {}
    manager: kube-controller-manager
    operation: Update
    time: "2026-12-30T03:35:48Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:grown.reconcilekit.io/seal: {}
      f:spec:
        f:resources:
          f:requests:
            f:storage: {}
    manager: release-resize
    operation: Update
    time: "2026-12-30T03:35:48Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:accessModes: {}
        f:capacity:
          .: {}
          f:storage: {}
        f:phase: {}
    manager: workloads.test
    operation: Update
    subresource: status
    time: "2026-12-30T03:35:48Z"
  name: data-db-0
  namespace: release
  uid: e1b8383c-b4eb-493e-b8ce-4c900dbce505
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 2Gi
  storageClassName: elastic
  volumeMode: Filesystem
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    grown.reconcilekit.io/seal: mgmWTRwDtdILX8WLfZlUFc5E7fiY2RVLQ8_XI0NvDAM
  finalizers:
  - kubernetes.io/pvc-protection
  labels:
    app: db
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app: {}
      f:spec:
        f:accessModes: {}
        f:resources:
          f:requests: {}
        f:storageClassName: {}
        f:volumeMode: {}
    manager: kube-controller-manager
    operation: Update
    time: "2026-12-30T03:35:48Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          .: {}
          f:grown.reconcilekit.io/seal: {}
      f:spec:
        f:resources:
          f:requests:
            f:storage: {}
    manager: release-resize
    operation: Update
    time: "2026-12-30T03:35:48Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:accessModes: {}
        f:capacity:
          .: {}
          f:storage: {}
        f:phase: {}
    manager: workloads.test
    operation: Update
    subresource: status
    time: "2026-12-30T03:35:48Z"
  name: data-db-1
  namespace: release
  uid: b39e6620-fb23-4506-8d20-b06221185761
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 2Gi
  storageClassName: elastic
  volumeMode: Filesystem
---
apiVersion: v1
kind: Pod
metadata:
  generateName: db-
  labels:
    app: db
    apps.kubernetes.io/pod-index: "0"
    controller-revision-hash: db-6bcb98b9b4
    statefulset.kubernetes.io/pod-name: db-0
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:generateName: {}
        f:labels:
          .: {}
          f:app: {}
          f:apps.kubernetes.io/pod-index: {}
          f:controller-revision-hash: {}
          f:statefulset.kubernetes.io/pod-name: {}
      f:spec:
        f:containers:
          k:{"name":"db"}:
            .: {}
            f:image: {}
            f:imagePullPolicy: {}
            f:name: {}
            f:resources: {}
            f:terminationMessagePath: {}
            f:terminationMessagePolicy: {}
        f:dnsPolicy: {}
        f:enableServiceLinks: {}
        f:hostname: {}
        f:restartPolicy: {}
        f:schedulerName: {}
        f:securityContext: {}
        f:subdomain: {}
        f:terminationGracePeriodSeconds: {}
        f:volumes:
          .: {}
          k:{"name":"data"}:
            .: {}
            f:name: {}
            f:persistentVolumeClaim:
              .: {}
              f:claimName: {}
    manager: kube-controller-manager
    operation: Update
    time: "2026-12-30T03:35:48Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:conditions:
          .: {}
          k:{"type":"ContainersReady"}:
            .: {}
            f:lastProbeTime: {}
            f:lastTransitionTime: {}
            f:status: {}
            f:type: {}
          k:{"type":"Initialized"}:
            .: {}
            f:lastProbeTime: {}
            f:lastTransitionTime: {}
            f:status: {}
            f:type: {}
          k:{"type":"PodScheduled"}:
            .: {}
            f:lastProbeTime: {}
            f:lastTransitionTime: {}
            f:status: {}
            f:type: {}
          k:{"type":"Ready"}:
            .: {}
            f:lastProbeTime: {}
            f:lastTransitionTime: {}
            f:status: {}
            f:type: {}
        f:containerStatuses: {}
        f:observedGeneration: {}
        f:phase: {}
        f:startTime: {}
    manager: workloads.test
    operation: Update
    subresource: status
    time: "2026-12-30T03:35:48Z"
  name: db-0
  namespace: release
  uid: d4185e59-d553-4092-b804-22df80ebeeb7
spec:
  containers:
  - image: db:1
    imagePullPolicy: IfNotPresent
    name: db
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  hostname: db-0
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  subdomain: db
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: data
    persistentVolumeClaim:
      claimName: data-db-0
---
apiVersion: v1
kind: Pod
metadata:
  generateName: db-
  labels:
    app: db
    apps.kubernetes.io/pod-index: "1"
    controller-revision-hash: db-6bcb98b9b4
    statefulset.kubernetes.io/pod-name: db-1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:generateName: {}
        f:labels:
          .: {}
          f:app: {}
          f:apps.kubernetes.io/pod-index: {}
          f:controller-revision-hash: {}
          f:statefulset.kubernetes.io/pod-name: {}
      f:spec:
        f:containers:
          k:{"name":"db"}:
            .: {}
            f:image: {}
            f:imagePullPolicy: {}
            f:name: {}
            f:resources: {}
            f:terminationMessagePath: {}
            f:terminationMessagePolicy: {}
        f:dnsPolicy: {}
        f:enableServiceLinks: {}
        f:hostname: {}
        f:restartPolicy: {}
        f:schedulerName: {}
        f:securityContext: {}
        f:subdomain: {}
        f:terminationGracePeriodSeconds: {}
        f:volumes:
          .: {}
          k:{"name":"data"}:
            .: {}
            f:name: {}
            f:persistentVolumeClaim:
              .: {}
              f:claimName: {}
    manager: kube-controller-manager
    operation: Update
    time: "2026-12-30T03:35:48Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:conditions:
          .: {}
          k:{"type":"ContainersReady"}:
            .: {}
            f:lastProbeTime: {}
            f:lastTransitionTime: {}
            f:status: {}
            f:type: {}
          k:{"type":"Initialized"}:
            .: {}
            f:lastProbeTime: {}
            f:lastTransitionTime: {}
            f:status: {}
            f:type: {}
          k:{"type":"PodScheduled"}:
            .: {}
            f:lastProbeTime: {}
            f:lastTransitionTime: {}
            f:status: {}
            f:type: {}
          k:{"type":"Ready"}:
            .: {}
            f:lastProbeTime: {}
            f:lastTransitionTime: {}
            f:status: {}
            f:type: {}
        f:containerStatuses: {}
        f:observedGeneration: {}
        f:phase: {}
        f:startTime: {}
    manager: workloads.test
    operation: Update
    subresource: status
    time: "2026-12-30T03:35:48Z"
  name: db-1
  namespace: release
  uid: 7523baf8-7064-420a-8257-7ad109612fcb
spec:
  containers:
  - image: db:1
    imagePullPolicy: IfNotPresent
    name: db
    resources: {}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  hostname: db-1
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  subdomain: db
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
  volumes:
  - name: data
    persistentVolumeClaim:
      claimName: data-db-1
