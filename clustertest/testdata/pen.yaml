apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pens.zoo.reconcilekit.io
spec:
  group: zoo.reconcilekit.io
  scope: Namespaced
  names: {kind: Pen, plural: pens}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
