apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: barns.zoo.reconcilekit.io
spec:
  group: zoo.reconcilekit.io
  scope: Namespaced
  names: {kind: Barn, plural: barns}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                image: {type: string}
                replicas: {type: integer}
                config: {type: string, description: The Pods read it when they start.}
                storage: {type: string, description: The size of each replica's volume. It can only grow.}
                domain: {type: string, description: The name that the Service is published under.}
                serviceLabels: {type: object, additionalProperties: {type: string}}
                budget: {type: boolean, description: Whether there is a PodDisruptionBudget.}
                backup:
                  type: object
                  description: If set, a CronJob saves the data.
                  properties:
                    schedule: {type: string}
                edition:
                  type: integer
                  description: It cannot be lowered.
                  x-kubernetes-validations: [{rule: self >= oldSelf}]
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
