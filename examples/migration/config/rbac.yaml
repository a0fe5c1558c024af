apiVersion: v1
kind: Namespace
metadata:
  name: migration-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
  namespace: migration-system
---
# All versions run under this role, so that a rollback changes only the image.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: migration-operator
rules:
  - apiGroups: [migration.example.com]
    resources: [databases]
    verbs: [get, list, watch, patch]
  - apiGroups: [migration.example.com]
    resources: [databases/status]
    verbs: [patch]
  # For blockOwnerDeletion, which a Kit does not set.
  - apiGroups: [migration.example.com]
    resources: [databases/finalizers]
    verbs: [update]
  # Only the first version needs update.
  - apiGroups: [""]
    resources: [configmaps, secrets, services]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors]
    verbs: [get, list, watch, create, update, patch, delete]
  # To grow volumes, and to say why a Pod is stuck.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  # To notice at once when the ServiceMonitor's CRD arrives.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: migration-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: migration-operator}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: migration-system}
