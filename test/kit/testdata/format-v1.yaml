# What stored format version 1 leaves on a cluster. Never edit or regenerate it.
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    reconcilekit.io/applied: MErueateexBW8VDFnXdU9Q
    reconcilekit.io/created-by: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1
    reconcilekit.io/holds: /v1/ConfigMap/kept
    reconcilekit.io/member: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1//Namespace//format-v1-own/test.reconcilekit.io/App/format-v1/parent
    reconcilekit.io/stage: base
  labels:
    applyset.kubernetes.io/part-of: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1
    kubernetes.io/metadata.name: format-v1-own
    reconcilekit.io/managed-by: format-v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/created-by: {}
          f:reconcilekit.io/member: {}
          f:reconcilekit.io/stage: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
    manager: format-v1
    operation: Apply
    time: "2026-12-25T13:29:28Z"
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/holds: {}
    manager: format-v1-applyset
    operation: Update
    time: "2026-12-25T13:29:29Z"
  name: format-v1-own
spec:
  finalizers:
  - kubernetes
---
apiVersion: v1
data:
  key: value
kind: ConfigMap
metadata:
  annotations:
    reconcilekit.io/applied: 0x2E-6EqgowbMqjqs40I0A
    reconcilekit.io/member: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1//ConfigMap/format-v1/config/test.reconcilekit.io/App/format-v1/parent
    reconcilekit.io/stage: base
  labels:
    applyset.kubernetes.io/part-of: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1
    reconcilekit.io/managed-by: format-v1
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
          f:reconcilekit.io/stage: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
    manager: format-v1
    operation: Apply
    time: "2026-12-25T13:29:28Z"
  name: config
  namespace: format-v1
---
apiVersion: v1
data:
  key: dmFsdWU=
  password: bm90LWEtc2VjcmV0
kind: Secret
metadata:
  annotations:
    reconcilekit.io/applied: 6BmQWAfp6ziqWnBR6c0f2w
    reconcilekit.io/generate: "1"
    reconcilekit.io/ignore-fields: data
    reconcilekit.io/member: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1//Secret/format-v1/password/test.reconcilekit.io/App/format-v1/parent
    reconcilekit.io/stage: base
  labels:
    applyset.kubernetes.io/part-of: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1
    reconcilekit.io/managed-by: format-v1
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:key: {}
        f:password: {}
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/generate: {}
          f:reconcilekit.io/ignore-fields: {}
          f:reconcilekit.io/member: {}
          f:reconcilekit.io/stage: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
    manager: format-v1
    operation: Apply
    time: "2026-12-25T13:29:28Z"
  name: password
  namespace: format-v1
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    reconcilekit.io/applied: Ch49Zk2jutI4JYuP4cv_LA
    reconcilekit.io/member: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1/rbac.authorization.k8s.io/ClusterRole//format-v1/test.reconcilekit.io/App/format-v1/parent
    reconcilekit.io/stage: app
  labels:
    applyset.kubernetes.io/part-of: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1
    reconcilekit.io/managed-by: format-v1
  managedFields:
  - apiVersion: rbac.authorization.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
          f:reconcilekit.io/stage: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:rules: {}
    manager: format-v1
    operation: Apply
    time: "2026-12-25T13:29:29Z"
  name: format-v1
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
---
apiVersion: test.reconcilekit.io/v1
kind: Widget
metadata:
  annotations:
    reconcilekit.io/applied: CI5xJKuPsO2mUHYPx3N2gQ
    reconcilekit.io/member: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1/test.reconcilekit.io/Widget/format-v1-own/widget/test.reconcilekit.io/App/format-v1/parent
    reconcilekit.io/stage: app
  labels:
    applyset.kubernetes.io/part-of: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1
    reconcilekit.io/managed-by: format-v1
  managedFields:
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/member: {}
          f:reconcilekit.io/stage: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
      f:spec:
        .: {}
        f:size: {}
    manager: format-v1
    operation: Apply
    time: "2026-12-25T13:29:29Z"
  name: widget
  namespace: format-v1-own
spec:
  size: 1
---
apiVersion: v1
data:
  key: value
kind: ConfigMap
metadata:
  annotations:
    reconcilekit.io/applied: Ofr62CFoxwya4dFjusWT-Q
    reconcilekit.io/member: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1//ConfigMap/format-v1/retired/test.reconcilekit.io/App/format-v1/parent
    reconcilekit.io/stage: retired
  labels:
    applyset.kubernetes.io/part-of: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1
    reconcilekit.io/managed-by: format-v1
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
          f:reconcilekit.io/stage: {}
        f:labels:
          f:applyset.kubernetes.io/part-of: {}
          f:reconcilekit.io/managed-by: {}
    manager: format-v1
    operation: Apply
    time: "2026-12-25T13:29:29Z"
  name: retired
  namespace: format-v1
---
apiVersion: test.reconcilekit.io/v1
kind: App
metadata:
  annotations:
    applyset.kubernetes.io/additional-namespaces: format-v1-own
    applyset.kubernetes.io/contains-group-kinds: ClusterRole.rbac.authorization.k8s.io,ConfigMap,Job.batch,Namespace,Secret,Widget.test.reconcilekit.io
    applyset.kubernetes.io/tooling: format-v1/v1
    reconcilekit.io/progress: '{"stages":["base","retired","app"],"applied":"nKEWmMVgL_pkXSN2n70htg","receipts":{"/Secret/format-v1/password":{"for":"1"},"batch/Job/format-v1/migrate":{"for":"TEl6weQLYgJ6ExtOTm7CEQ"}}}'
    reconcilekit.io/set: '{"v":1,"id":"applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1","tool":"format-v1","scope":{"ClusterRole.rbac.authorization.k8s.io":[""],"ConfigMap":["format-v1"],"Job.batch":["format-v1"],"Namespace":[""],"Secret":["format-v1"],"Widget.test.reconcilekit.io":["format-v1-own"]}}'
    set.reconcilekit.io/extra: '{"v":1,"id":"applyset-9GKjD2z2qUfzpE2Q-gmiHLLXcesc7t2NNsuYDSjFjx0-v1","tool":"format-v1","scope":{"ConfigMap":["format-v1"]}}'
  finalizers:
  - reconcilekit.io/teardown
  - teardown.reconcilekit.io/extra
  labels:
    applyset.kubernetes.io/id: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1
  managedFields:
  - apiVersion: test.reconcilekit.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec: {}
    manager: hands
    operation: Update
    time: "2026-12-25T13:29:28Z"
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
          f:set.reconcilekit.io/extra: {}
        f:finalizers:
          .: {}
          v:"reconcilekit.io/teardown": {}
          v:"teardown.reconcilekit.io/extra": {}
        f:labels:
          .: {}
          f:applyset.kubernetes.io/id: {}
    manager: format-v1-applyset
    operation: Update
    time: "2026-12-25T13:29:30Z"
  name: parent
  namespace: format-v1
spec: {}
---
apiVersion: v1
data:
  key: value
kind: ConfigMap
metadata:
  annotations:
    reconcilekit.io/applied: JD9PpQT5qppUzPPFkoykuw
    reconcilekit.io/keep: always
    reconcilekit.io/member: applyset-aEAfibsKN8v5bT4PPVO3VC0CI-9wqNsgStCpywqO3QM-v1//ConfigMap/format-v1-own/kept/test.reconcilekit.io/App/format-v1/parent
    reconcilekit.io/stage: base
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:key: {}
      f:metadata:
        f:annotations:
          f:reconcilekit.io/applied: {}
          f:reconcilekit.io/keep: {}
          f:reconcilekit.io/member: {}
          f:reconcilekit.io/stage: {}
    manager: format-v1
    operation: Apply
    time: "2026-12-25T13:29:28Z"
  name: kept
  namespace: format-v1-own
---
apiVersion: v1
data:
  key: value
kind: ConfigMap
metadata:
  annotations:
    reconcilekit.io/applied: 8KK03KxNf6gTeZ6AQFm-0w
    reconcilekit.io/member: applyset-9GKjD2z2qUfzpE2Q-gmiHLLXcesc7t2NNsuYDSjFjx0-v1//ConfigMap/format-v1/named/test.reconcilekit.io/App/format-v1/parent
  labels:
    applyset.kubernetes.io/part-of: applyset-9GKjD2z2qUfzpE2Q-gmiHLLXcesc7t2NNsuYDSjFjx0-v1
    reconcilekit.io/managed-by: format-v1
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
    manager: format-v1
    operation: Apply
    time: "2026-12-25T13:29:30Z"
  name: named
  namespace: format-v1
---
apiVersion: v1
data:
  key: dmFsdWU=
kind: Secret
metadata:
  annotations:
    reconcilekit.io/owner: '{"group":"test.reconcilekit.io","kind":"App","namespace":"format-v1","name":"parent","child":"/Secret/format-v1-own/child"}'
  labels:
    reconcilekit.io/owner: 093560641f466ebb671bf51612a3f2e191261928
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:key: {}
      f:metadata:
        f:annotations:
          .: {}
          f:reconcilekit.io/owner: {}
        f:labels:
          .: {}
          f:reconcilekit.io/owner: {}
      f:type: {}
    manager: hands
    operation: Update
    time: "2026-12-25T13:29:30Z"
  name: child
  namespace: format-v1-own
type: Opaque
