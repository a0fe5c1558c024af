apiVersion: v1
kind: Namespace
metadata:
  name: bundle-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: bundle-operator
  namespace: bundle-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bundle-operator
rules:
  - apiGroups: [examples.reconcilekit.io]
    resources: [bundles]
    verbs: [get, list, watch, patch]
  - apiGroups: [examples.reconcilekit.io]
    resources: [bundles/status]
    verbs: [patch]
  # The kinds that a Bundle may hold; these are the sample's. Whoever may write
  # a Bundle gets these rights.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  # Only for optionalKinds, which without it notices a new CRD within 20 seconds.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [watch]
  # Only to say why a Pod is stuck.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # Only for -events.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
# With -namespace, a RoleBinding to the same ClusterRole in that namespace is enough.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: bundle-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bundle-operator}
subjects:
  - {kind: ServiceAccount, name: bundle-operator, namespace: bundle-system}
---
# Only for -leader-elect.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bundle-operator-election
  namespace: bundle-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [bundle-operator]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bundle-operator-election
  namespace: bundle-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bundle-operator-election}
subjects:
  - {kind: ServiceAccount, name: bundle-operator, namespace: bundle-system}
