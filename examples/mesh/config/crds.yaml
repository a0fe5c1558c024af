apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: meshes.mesh.example.com
spec:
  group: mesh.example.com
  scope: Namespaced
  names: {kind: Mesh, plural: meshes}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].message'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                allowEgress: {type: boolean, default: false}
            status:
              type: object
              properties:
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
  name: virtualnodes.mesh.example.com
spec:
  group: mesh.example.com
  scope: Namespaced
  names: {kind: VirtualNode, plural: virtualnodes}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].message'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [mesh, port]
              properties:
                mesh:
                  type: string
                  maxLength: 253
                  pattern: '^[a-z0-9][a-z0-9.-]*$'
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: a move would leave the remote object behind}
                port: {type: integer, minimum: 1, maximum: 65535}
            status:
              type: object
              properties:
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
  name: virtualservices.mesh.example.com
spec:
  group: mesh.example.com
  scope: Namespaced
  names: {kind: VirtualService, plural: virtualservices}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Active, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].status'}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].message'}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [mesh, node]
              properties:
                mesh:
                  type: string
                  maxLength: 253
                  pattern: '^[a-z0-9][a-z0-9.-]*$'
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: a move would leave the remote object behind}
                node: {type: string}
            status:
              type: object
              properties:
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
