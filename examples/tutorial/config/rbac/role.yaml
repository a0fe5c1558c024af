---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager-role
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - services
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - web.example.com
  resources:
  - websites
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - web.example.com
  resources:
  - websites/status
  verbs:
  - patch
