# App is the parent. Store is a member with a controller, and with a lock that a person can set.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apps.test.reconcilekit.io
spec:
  group: test.reconcilekit.io
  scope: Namespaced
  names: {kind: App, plural: apps}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stores.test.reconcilekit.io
spec:
  group: test.reconcilekit.io
  scope: Namespaced
  names: {kind: Store, plural: stores}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [shards]
              properties:
                shards: {type: integer}
                mode: {type: string}
                protected: {type: boolean}
              x-kubernetes-validations:
                - rule: "!has(self.protected) || self.shards >= oldSelf.shards"
                  message: a protected store cannot lose shards
