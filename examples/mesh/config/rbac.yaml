apiVersion: v1
kind: Namespace
metadata:
  name: mesh-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
  namespace: mesh-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mesh-operator
rules:
  # patch is for the finalizers; get confirms a resource before its clean-up.
  - apiGroups: [mesh.example.com]
    resources: [meshes]
    verbs: [get, list, watch, patch]
  - apiGroups: [mesh.example.com]
    resources: [virtualnodes, virtualservices]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [mesh.example.com]
    resources: [meshes/status, virtualnodes/status, virtualservices/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mesh-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mesh-operator}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: mesh-system}
