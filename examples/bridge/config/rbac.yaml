apiVersion: v1
kind: Namespace
metadata:
  name: bridge-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
  namespace: bridge-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bridge-operator
rules:
  # patch is for the finalizer; get confirms an Application before its Release is written.
  - apiGroups: [bridge.example.com]
    resources: [applications]
    verbs: [get, list, watch, patch]
  - apiGroups: [bridge.example.com]
    resources: [applications/status]
    verbs: [update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bridge-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bridge-operator}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: bridge-system}
---
# The central namespace. If -central-namespace names another, change it here and below.
apiVersion: v1
kind: Namespace
metadata:
  name: releases
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bridge-operator
  namespace: releases
rules:
  - apiGroups: [bridge.example.com]
    resources: [releases]
    verbs: [list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bridge-operator
  namespace: releases
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bridge-operator}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: bridge-system}
---
# Each of -other-namespaces needs the same.
apiVersion: v1
kind: Namespace
metadata:
  name: canary
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bridge-operator
  namespace: canary
rules:
  - apiGroups: [bridge.example.com]
    resources: [releases]
    verbs: [list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bridge-operator
  namespace: canary
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bridge-operator}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: bridge-system}
