apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applications.bridge.example.com
spec:
  group: bridge.example.com
  scope: Namespaced
  names: {kind: Application, plural: applications}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Release, type: string, jsonPath: '.status.release'}
        - {name: Phase, type: string, jsonPath: '.status.phase'}
        - {name: Synced, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Synced")].message'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              x-kubernetes-validations:
                - rule: >-
                    (has(self.targetNamespace) ? self.targetNamespace : '') ==
                    (has(oldSelf.targetNamespace) ? oldSelf.targetNamespace : '')
                  message: changing targetNamespace would leave the Release behind
              properties:
                image: {type: string}
                targetNamespace: {type: string, maxLength: 63}
            status:
              type: object
              properties:
                release: {type: string}
                phase: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: releases.bridge.example.com
spec:
  group: bridge.example.com
  scope: Namespaced
  names: {kind: Release, plural: releases}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: '.status.phase'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: {type: string}
            status:
              type: object
              properties:
                phase: {type: string}
