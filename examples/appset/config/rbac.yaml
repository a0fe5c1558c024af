apiVersion: v1
kind: Namespace
metadata:
  name: appset-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
  namespace: appset-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: appset-operator
rules:
  - apiGroups: [appset.example.com]
    resources: [appsets]
    verbs: [list, watch]
  - apiGroups: [appset.example.com]
    resources: [appsets/status]
    verbs: [update]
  # patch removes a finalizer or releases a kept App; get follows a delete that met a conflict.
  - apiGroups: [appset.example.com]
    resources: [apps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: appset-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: appset-operator}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: appset-system}
